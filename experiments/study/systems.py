"""The rows of the tables: one flag file each, perhaps cut down by a scale."""

from __future__ import annotations

import configparser
import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf import flags
from core_tf.cli import train
from core_tf.errors import UserError
from core_tf.models import MODELS, families
from core_tf.models.options import ModelOptions
from experiments import paper

_EXPERIMENTS = Path(__file__).parent.parent
_FOLDERS = ("systems", "ablations")


@dataclass(frozen=True)
class System:
    name: str
    title: str
    marks: str = ""  # LE if it has label embeddings, LC if it models label correlations.
    is_ablation: bool = False
    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    most_seeds: int | None = None
    rows: int | None = None  # If it trains on a sample.
    note: str = ""


def choose_systems(
    names: Sequence[str], dataset: str, scale: Path | None, overrides: Mapping[str, Any]
) -> list[System]:
    """Reads the named systems, in the paper's order. Each number of rows that one is cut to gets a BERT control."""
    known = {path.stem: path for folder in _FOLDERS for path in sorted((_EXPERIMENTS / folder).glob("*.flags"))}
    paths = [known.get(name, Path(name)) for name in dict.fromkeys(names or known)]
    if unknown := [str(path) for path in paths if not path.is_file()]:
        raise UserError(f"Unknown system {', '.join(unknown)}. Name a flag file, or one of {', '.join(known)}.")
    sections = _read_scale(scale)
    systems = [_read_system(path, dataset, sections, overrides) for path in paths]
    order = paper.systems()
    systems.sort(key=lambda system: order.index(system.title) if system.title in order else len(order))
    for rows in sorted({system.rows for system in systems if system.rows}):
        bert = _read_system(known["bert"], dataset, sections, overrides)
        systems.append(dataclasses.replace(bert, name=f"bert_{rows}", title="BERT, as a control", rows=rows))
    return systems


def _read_scale(path: Path | None) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig") if path else "", str(path))
    except (configparser.Error, UnicodeError) as error:
        raise UserError(f"{path} is not a scale ({error}). See experiments/scales/cpu.ini.") from error
    return {name: dict(parser[name]) for name in parser.sections()}


def _read_system(
    path: Path, dataset: str, sections: Mapping[str, Mapping[str, str]], overrides: Mapping[str, Any]
) -> System:
    """The file's first line, as in `# CORE (LE, LC)`, gives its title."""
    heading = re.match(r"# *(.+?)(?: \(((?:LE|LC|, )+)\))? *\n", path.read_text(encoding="utf-8"))
    # Every system is compared on the published splits, as they stand.
    values = flags.parse(["--as_written", f"--flagfile={path}"], train.RECIPE_OPTIONS)
    if "epochs" in values:  # The recipes are written for AAPD.
        values["epochs"] = max(values["epochs"] * paper.DATASETS[dataset].epochs // paper.DATASETS["aapd"].epochs, 1)
    model = ModelOptions.from_values(values).model
    own_names = {path.stem, model, f"family:{MODELS[model].family}"}
    scaled = {
        key: value for names, keys in sections.items() if own_names & set(names.split()) for key, value in keys.items()
    }
    note, counts = scaled.pop("note", ""), [scaled.pop(key, "0") for key in ("seeds", "rows")]
    if not all(count.isdecimal() for count in counts):
        raise UserError(f"The scale's seeds and rows must be whole numbers, and for {path.stem} one is not.")
    changes = {**flags.parse(as_arguments(scaled), train.RECIPE_OPTIONS), **overrides}
    values.update({name: value for name, value in changes.items() if name not in families.foreign_flags(model)})
    title, marks = (heading[1], heading[2] or "") if heading else (path.stem, "")
    seeds, rows = (int(count) or None for count in counts)
    return System(path.stem, title, marks, path.parent.name == "ablations", values, seeds, rows, note)


def as_arguments(values: Mapping[str, Any]) -> list[str]:
    return [f"--{name}={','.join(value) if isinstance(value, list) else value}" for name, value in values.items()]
