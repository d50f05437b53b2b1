"""Turns option dataclasses into absl flags, and a command line into one stack of values."""

from __future__ import annotations

import dataclasses
import logging
import re
import shutil
import textwrap
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from core_tf.errors import UserError
from core_tf.options import REQUIRED, Options
from core_tf.recipes import RECIPES

log = logging.getLogger(__name__)
_DEFINERS: dict[str, Any] = {
    "str": flags.DEFINE_string,
    "Path": flags.DEFINE_multi_string,
    "int": flags.DEFINE_integer,
    "float": flags.DEFINE_float,
    "bool": flags.DEFINE_boolean,
}
_ONE_INPUT = ("data", "val", "labels", "label_map", "untagged_data")
USER = "user"
RESUMED = "the run being resumed"  # The source of a setting that a run keeps, whatever its recipe says today.
CASES = MANY_LABELS, FEW_ROWS = "many labels", "few rows"  # Each can head an overlay. Where both hold, the later wins.
# Whoever gives the flag on the left means just that, so lower layers' flags on the right no longer count.
REPLACES = {"epochs": ("min_steps", "max_steps"), "model": ("many_labels",)}
Groups = Sequence[type[Options]]


class Layer(NamedTuple):
    """Values from one source. With a `case` it is an overlay, which only counts in that case."""

    source: str
    values: Mapping[str, Any]
    case: str | None = None


class Flags(dict[str, Any]):
    """The values of a stack of layers, in which a later one wins. `sources` says where each is from."""

    def __init__(self, layers: Sequence[Layer], cases: Collection[str] = ()) -> None:
        self.layers, self.sources = list(layers), {}
        for source, values, case in layers:
            if case is None or case in cases:
                for replaced in (other for name in values for other in REPLACES.get(name, ()) if source != RESUMED):
                    self.pop(replaced, None)
                self.update(values)
                self.sources.update(dict.fromkeys(values, f"{source}, for {case}" if case else source))


def layers_of(values: Mapping[str, Any]) -> list[Layer]:
    """Gives the layers behind `Flags`. The values of any other mapping are the user's own."""
    return values.layers if isinstance(values, Flags) else [Layer(USER, values)]


def changed(values: Mapping[str, Any], **changes: Any) -> Flags:
    """Gives the values as if the user had also given these."""
    return Flags([*layers_of(values), Layer(USER, changes)])


def parse(arguments: Sequence[str], groups: Groups) -> Flags:
    """Stacks the recipe, each `--flagfile` and the user's own flags. A command skips recipe flags that it lacks."""
    layers = _layers(USER, arguments, groups)
    if recipe := Flags(layers).get("recipe"):
        if recipe not in RECIPES:
            raise UserError(f"--recipe={recipe} is not one of {', '.join(RECIPES)}.")
        layers = [*recipe_layers(recipe, groups), *layers]
    given = Flags(layers)
    for group in groups:
        for field in dataclasses.fields(group):
            if field.default is REQUIRED and field.name not in given:
                raise UserError(f"--{field.name} is required. {field.metadata['help']}")
        for values in (given, Flags(layers, CASES)):
            group.from_values(values)  # A value out of range stops here, before any work.
    return given


def recipe_layers(name: str, groups: Groups) -> list[Layer]:
    return _file_layers(f"recipe {name}", RECIPES[name], groups, known_only=True)


def chooses_model(values: Mapping[str, Any]) -> bool:
    """Whether a recipe, a flag file, a model or an encoder was named. If not, the command takes a recipe itself."""
    has_file = any(layer.source.startswith("flag file") for layer in layers_of(values))
    return has_file or bool(values.keys() & {"recipe", "model", "encoder", "teacher"})


def _layers(
    source: str, arguments: Sequence[str], groups: Groups, known_only: bool = False, within: Sequence[Path] = ()
) -> list[Layer]:
    """Gives the layers of the flag files among the arguments, and above them that of the other arguments."""
    layers, own, remaining = [], [], iter(arguments)
    for argument in remaining:
        if match := re.fullmatch(r"--?flagfile(?:=(.*))?", argument):
            path = Path(match[1] or next(remaining, "")).expanduser()
            layers += _file_layers(f"flag file {path.name}", path, groups, known_only, within)
        else:
            own.append(argument)
    return [*layers, Layer(source, _values(own, groups, known_only))]


def _file_layers(source: str, path: Path, groups: Groups, known_only: bool, within: Sequence[Path] = ()) -> list[Layer]:
    """Reads a flag file, whose overlays each start with a heading such as `[few rows]`."""
    if path.resolve() in within:
        raise UserError(f"The flag file {path} includes itself. Remove that --flagfile from it.")
    try:
        lines = map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())
    except (OSError, UnicodeError) as error:
        raise UserError(f"The flag file {path} cannot be read ({error}). Check --flagfile.") from error
    base: list[str] = []
    overlays: dict[str, list[str]] = {case: [] for case in CASES}
    section = base
    for line in (line for line in lines if line and not line.startswith(("#", "//"))):
        if not line.startswith("["):
            section.append(line)
        elif line.strip("[]") in overlays:
            section = overlays[line.strip("[]")]
        else:
            raise UserError(f"{path} has the heading {line}. An overlay's is [{'] or ['.join(CASES)}].")
    layers = _layers(source, base, groups, known_only, [*within, path.resolve()])
    return layers + [Layer(source, _values(own, groups, known_only), case) for case, own in overlays.items() if own]


def _values(arguments: Sequence[str], groups: Groups, known_only: bool) -> dict[str, Any]:
    fields = {field.name: field for group in groups for field in dataclasses.fields(group)}.values()
    registry = flags.FlagValues()
    for field in fields:
        if _kind(field) == "tuple[str, ...]":
            flags.DEFINE_multi(flags.ListParser(), flags.CsvListSerializer(","), field.name, None, "", registry)
        else:
            _DEFINERS[_kind(field)](field.name, None, "", flag_values=registry)
    try:
        stray = registry(["core-tf", *arguments], known_only)[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')}. --helpfull lists the flags.") from error
    if stray and not known_only:
        raise UserError(f"Unexpected argument {stray[0]!r}. Write each flag as --name=value.")
    given = [field for field in fields if registry[field.name].value is not None]
    values = {field.name: _joined(field, registry[field.name].value) for field in given}
    return {name: value for name, value in values.items() if value is not None}


def _joined(field: dataclasses.Field[Any], value: Any) -> Any:
    """Makes one value of a flag that may have been repeated, so that no list and no input file is dropped."""
    if _kind(field) == "tuple[str, ...]":
        return list(dict.fromkeys(item for items in value for item in items)) if value[1:] else value[0]
    if _kind(field) != "Path":
        return value
    paths = list(dict.fromkeys(filter(None, value)))
    if field.name in _ONE_INPUT and paths[1:]:
        raise UserError(f"--{field.name} is given twice, and takes one file. Join {paths[0]} and {paths[1]} first.")
    return Path(",".join(paths) if field.name == "train" else value[-1]).expanduser() if value[-1] else None


def describe(groups: Groups, only: Collection[str] = (), apart: Mapping[str, Collection[str]] = {}) -> str:
    """Lists the flags of each group, or `only` some of them. Those that stand `apart` come last, under its titles."""
    width = min(shutil.get_terminal_size().columns, 110)
    titles = [(group.__doc__ or "").splitlines()[0] for group in groups]
    sections: dict[str, list[str]] = {title: [] for title in (*titles, *apart)}
    for title, group in zip(titles, groups):
        for field in (field for field in dataclasses.fields(group) if field.name in only or not only):
            own_title = next((other for other, names in apart.items() if field.name in names), title)
            text = f"--{field.name:<20} {field.metadata['help']}{_note(field)}"
            sections[own_title] += textwrap.wrap(text, width, initial_indent="  ", subsequent_indent=" " * 25)
    return "\n".join(line for title, lines in sections.items() if lines for line in ("", title, *lines))


def _kind(field: dataclasses.Field[Any]) -> str:
    return str(field.type).removesuffix(" | None")


def _note(field: dataclasses.Field[Any]) -> str:
    notes = [" | ".join(field.metadata["choices"])] if field.metadata["choices"] else []
    if field.default is REQUIRED:
        notes.append("required")
    elif field.default not in (None, "", ()):
        notes.append(f"default: {','.join(field.default) if isinstance(field.default, tuple) else field.default}")
    return f" ({'; '.join(notes)})" if notes else ""
