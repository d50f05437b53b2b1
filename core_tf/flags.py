"""Turns option dataclasses into absl flags, and a command line into values."""

from __future__ import annotations

import dataclasses
import logging
import shutil
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from core_tf.errors import UserError
from core_tf.options import REQUIRED, Options
from core_tf.recipes import RECIPES, RecipeOptions

log = logging.getLogger(__name__)
_DEFINERS: dict[str, Any] = {
    "str": flags.DEFINE_string,
    "Path": flags.DEFINE_string,
    "int": flags.DEFINE_integer,
    "float": flags.DEFINE_float,
    "bool": flags.DEFINE_boolean,
    "tuple[str, ...]": flags.DEFINE_list,
}
# A flag for one case, and the flag for every case. Whoever overrides a recipe's rate means it for any number of rows.
_SPECIAL_CASES = {"few_rows_learning_rate": "learning_rate"}


def parse(arguments: Sequence[str], groups: Sequence[type[Options]]) -> dict[str, Any]:
    """Gives the values of the flags that were given: directly, in a `--flagfile`, or by `--recipe`.

    The last mention wins, but any mention wins over the recipe's. A command takes from a recipe the flags that it has.
    """
    given = _given(arguments, groups)
    if recipe := RecipeOptions.from_values(given).recipe:
        del given["recipe"]
        recipes = _given([f"--flagfile={RECIPES[recipe]}"], groups, known_only=True)
        given = {**{name: value for name, value in recipes.items() if _SPECIAL_CASES.get(name) not in given}, **given}
    for group in groups:
        for field in dataclasses.fields(group):
            if field.default is REQUIRED and field.name not in given:
                raise UserError(f"--{field.name} is required. {field.metadata['help']}")
        group.from_values(given)  # A value out of range stops here, before any work.
    return given


def _given(arguments: Sequence[str], groups: Sequence[type[Options]], known_only: bool = False) -> dict[str, Any]:
    fields = [field for group in groups for field in dataclasses.fields(group)]
    registry = flags.FlagValues()
    for field in fields:
        _DEFINERS[_kind(field)](field.name, None, field.metadata["help"], flag_values=registry)
    try:
        stray = registry(["core-tf", *arguments], known_only)[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')}. --help lists the flags.") from error
    if stray and not known_only:
        raise UserError(f"Unexpected argument {stray[0]!r}. Write each flag as --name=value.")
    mentions = [argument.lstrip("-").partition("=")[0] for argument in registry.read_flags_from_files(arguments)]
    last = {name: place for place, name in enumerate(mentions)}
    overridden = {case for case, name in _SPECIAL_CASES.items() if last.get(name, -1) > last.get(case, -1)}
    if "train" in registry and registry["train"].present > 1:
        log.warning("--train is given more than once, and only the last counts. Write --train=A,B to use both files.")
    given = {}
    for field in fields:
        value = registry[field.name].value
        if value is not None and field.name not in overridden and not (value == "" and _kind(field) == "Path"):
            given[field.name] = Path(value).expanduser() if _kind(field) == "Path" else value
    return given


def describe(groups: Sequence[type[Options]]) -> str:
    width = min(shutil.get_terminal_size().columns, 110)
    lines = []
    for group in groups:
        lines += ["", (group.__doc__ or "").splitlines()[0]]
        for field in dataclasses.fields(group):
            text = f"--{field.name:<20} {field.metadata['help']}{_note(field)}"
            lines += textwrap.wrap(text, width, initial_indent="  ", subsequent_indent=" " * 25)
    return "\n".join(lines)


def _kind(field: dataclasses.Field[Any]) -> str:
    return str(field.type).removesuffix(" | None")


def _note(field: dataclasses.Field[Any]) -> str:
    notes = [" | ".join(field.metadata["choices"])] if field.metadata["choices"] else []
    if field.default is REQUIRED:
        notes.append("required")
    elif field.default not in (None, "", ()):
        notes.append(f"default: {','.join(field.default) if isinstance(field.default, tuple) else field.default}")
    return f" ({'; '.join(notes)})" if notes else ""
