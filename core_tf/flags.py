"""Turns option dataclasses into absl flags, and a command line into values."""

from __future__ import annotations

import dataclasses
import logging
import re
import shutil
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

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
USER = "user"
FEW_ROWS_PREFIX = "few_rows_"  # `--few_rows_batch_size` is the `--batch_size` for few rows.
MANY_LABELS_PREFIX = "many_labels_"
# Flags that adjust others, beside those that the two prefixes make.
_ADJUSTS = {
    "min_steps": ("epochs",),
    "many_labels": ("model",),
    "many_labels_max_steps": ("epochs", "max_steps"),
}


class Flags(dict[str, Any]):
    """The values of the flags that were given. `sources` says who gave each: the user, a flag file or the recipe."""

    sources: dict[str, str]


class _Mention(NamedTuple):
    place: int
    source: str


def parse(arguments: Sequence[str], groups: Sequence[type[Options]]) -> Flags:
    """Gives the values of the flags that were given: directly, in a `--flagfile`, or by `--recipe`.

    The last mention wins, but any mention wins over the recipe's. A command takes from a recipe the flags that it has.
    """
    values, mentions = _given(arguments, groups)
    if recipe := RecipeOptions.from_values(values).recipe:
        del values["recipe"]
        own, places = _given([f"--flagfile={RECIPES[recipe]}"], groups, known_only=True)
        values = {**own, **values}
        mentions = {**{name: _Mention(-1, f"recipe {recipe}") for name in places}, **mentions}
    given = Flags({name: value for name, value in values.items() if not _gives_way(name, mentions)})
    given.sources = {name: mentions[name].source for name in given}
    for group in groups:
        for field in dataclasses.fields(group):
            if field.default is REQUIRED and field.name not in given:
                raise UserError(f"--{field.name} is required. {field.metadata['help']}")
        group.from_values(given)  # A value out of range stops here, before any work.
    return given


def _gives_way(name: str, mentions: Mapping[str, _Mention]) -> bool:
    """Says whether a flag that adjusts another is dropped, because someone overrode that other flag.

    Whoever overrides a recipe's `--epochs` or `--learning_rate` means that value, for any number of rows.
    """
    own = mentions[name]

    def is_overridden(other: _Mention) -> bool:
        if own.source == other.source:  # One who gives both `--epochs` and `--min_steps` means both.
            return other.place > own.place and name not in _ADJUSTS
        return other.place > own.place or other.source == USER

    adjusted = _ADJUSTS.get(name, [name.removeprefix(FEW_ROWS_PREFIX).removeprefix(MANY_LABELS_PREFIX)])
    return any(is_overridden(mentions[other]) for other in adjusted if other != name and other in mentions)


def _given(
    arguments: Sequence[str], groups: Sequence[type[Options]], known_only: bool = False
) -> tuple[dict[str, Any], dict[str, _Mention]]:
    """Gives each flag's value and its last mention."""
    fields = [field for group in groups for field in dataclasses.fields(group)]
    registry = flags.FlagValues()
    for field in fields:
        _DEFINERS[_kind(field)](field.name, None, field.metadata["help"], flag_values=registry)
    try:
        stray = registry(["core-tf", *arguments], known_only)[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')}. --helpfull lists the flags.") from error
    if stray and not known_only:
        raise UserError(f"Unexpected argument {stray[0]!r}. Write each flag as --name=value.")
    if "train" in registry and registry["train"].present > 1:
        log.warning("--train is given more than once, and only the last counts. Write --train=A,B to use both files.")
    values = {}
    for field in fields:
        value = registry[field.name].value
        if value is not None and not (value == "" and _kind(field) == "Path"):
            values[field.name] = Path(value).expanduser() if _kind(field) == "Path" else value
    mentions = {}
    for place, (argument, source) in enumerate(_with_sources(arguments, registry)):
        name = argument.lstrip("-").partition("=")[0].strip()
        name = name if name in registry else name.removeprefix("no")
        if argument.startswith("-") and name in values:
            mentions[name] = _Mention(place, source)
    return values, mentions


def _with_sources(arguments: Sequence[str], registry: flags.FlagValues) -> Iterator[tuple[str, str]]:
    """Yields each argument with its source, and a flag file's own arguments in its place."""
    remaining = iter(arguments)
    for argument in remaining:
        if match := re.fullmatch(r"--?flagfile(?:=(.*))?", argument):
            file = match[1] or next(remaining)
            for line in registry.read_flags_from_files([f"--flagfile={file}"]):
                yield line, f"flag file {Path(file).name}"
        else:
            yield argument, USER


def describe(groups: Sequence[type[Options]], only: Collection[str] = ()) -> str:
    """Lists the flags of each group; or `only` some of them."""
    width = min(shutil.get_terminal_size().columns, 110)
    lines = []
    for group in groups:
        fields = [field for field in dataclasses.fields(group) if field.name in only or not only]
        lines += ["", (group.__doc__ or "").splitlines()[0]] if fields else []
        for field in fields:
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
