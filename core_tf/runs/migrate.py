"""Turns what an older release stored into what today's stores. Nothing is written until a verb changes the run."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from core_tf.errors import UserError
from core_tf.files import read_json
from core_tf.flags import RESUMED

FORMAT_VERSION = 4
RULE_FILE = "thresholds.json"  # Version 1 kept its rule apart from its weights.
# What recipes have come to set, or to let `--epochs` replace, since versions 1 and 2.
_CHANGED_IN_RECIPES = ("cautious", "calibrate", "min_steps", "label_words", "freeze_word_table")
_CHANGED_SINCE_VERSION_3 = ("html", "epochs", "min_steps", "freeze_word_table")
_BERTS_TOKENS = {"cls": "[CLS]", "sep": "[SEP]", "pad": "[PAD]", "unk": "[UNK]"}


def manifest(stored: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Converts the content of `run.json`."""
    values = dict(stored)
    if (version := values.pop("format_version")) > FORMAT_VERSION:
        raise UserError(
            f"{folder} has run format version {version}, and this core-tf reads up to version {FORMAT_VERSION}. "
            "Upgrade core-tf."
        )
    if version == 1:  # It spread the encoder over four entries.
        rules = {name: values.pop(name) for name in ("lower_case", "strip_accents")}
        tokenizer = {"kind": "wordpiece", "special_tokens": _BERTS_TOKENS, "rules": rules}
        values["encoder"] = {"config": values["encoder"], "tokenizer": tokenizer, "hub_graph": values.pop("hub_graph")}
    values["encoder"] = {"model_type": "bert", "has_pooler": True, "prompt": "", "revision": None, **values["encoder"]}
    # A run that does not note `untagged` and `unjudged` took what was not known for a no, unless its command says more.
    values["settings"] = {"cautious": False, "untagged": "keep", "unjudged": "never", **values["settings"]}
    # `tune` has raised some folders to version 3, without their settings' sources.
    values["sources"] = values.get("sources") or dict.fromkeys(_CHANGED_IN_RECIPES, RESUMED)
    if version < 4:  # It read markup as words, took its rows as they were written, and had longer recipes.
        values["settings"] = {"html": False, "as_written": True, **values["settings"]}
        values["sources"] = {**values["sources"], **dict.fromkeys(_CHANGED_SINCE_VERSION_3, RESUMED)}
        values["carries_on"] = False
        values["reading"] = {"date_column": values["settings"].get("date_column") or "none", **values["reading"]}
        values["reading"].setdefault("date_format", values["settings"].get("date_format"))
        if values["settings"].get("teacher"):  # Both students' recipes were others, and 0 layers meant a convolution.
            values["settings"]["student_layers"] = values["settings"]["student_layers"] or 1
            values["sources"] = dict.fromkeys(values["sources"], RESUMED)
    return values


def model_notes(notes: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Converts the notes of a model's weights. Before version 3, they did not say which rows `tune` fitted."""
    own = notes["published"] if "published" in notes else _model_of_version_1(notes, folder)
    return {**notes, "published": {"tuned_on": None, **own}}


def _model_of_version_1(validation: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    run, path = read_json(folder / "run.json"), folder / RULE_FILE
    rule: dict[str, Any] = {"thresholds": [validation.get("threshold", 0.5)] * len(run["labels"])}
    rule |= {name: validation[name] for name in ("min_labels", "by_decoder") if name in validation}
    model = {"labels": run["labels"], "reading": run["reading"], "decision": rule, "aim": None, "tuned_on": ""}
    if not path.exists():
        return model
    stored = read_json(path)
    try:
        if "windows" in (fitted := stored.get("fitted", {})):  # The rule is of `tune`, and not of `--fit_threshold`.
            rows = None if fitted["rows"] == run["data"]["val"]["rows"] else {"count": fitted["rows"]}
            model["aim"] = {"options": fitted, "windows": fitted["windows"], "rows": rows}
        if stored.get("weights_step", validation["step"]) != validation["step"]:  # It was fitted for other weights.
            return model
        thresholds = [float(stored["thresholds"][name]) for name in run["labels"]]
        rule = {"thresholds": thresholds, "min_labels": int(stored["min_labels"])}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is incomplete ({error!r}). Delete it, and run `core-tf tune` again.") from error
    return {**model, "decision": rule, "is_tuned": model["aim"] is not None, "tuned_on": None}


def remove_old_files(folder: Path) -> None:
    """Removes what a newly published model has made needless."""
    (folder / RULE_FILE).unlink(missing_ok=True)
