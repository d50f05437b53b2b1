"""Reads a run folder of format version 1, which kept the parts of its model in three files."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from core_tf.encoders.tokenizers.vocabulary import SpecialTokens
from core_tf.errors import UserError
from core_tf.evaluation.decision import Decision
from core_tf.evaluation.options import ThresholdOptions
from core_tf.files import read_json
from core_tf.runs.layout import THRESHOLDS_FILE
from core_tf.runs.objective import TuningObjective, TuningRows
from core_tf.runs.published import PublishedModel


def with_stored_rule(model: PublishedModel, folder: Path, validation_rows: int) -> PublishedModel:
    """Adds what `thresholds.json` holds. Its rule only applies to the weights that it was fitted for."""
    path = folder / THRESHOLDS_FILE
    if not path.exists():
        return model
    stored, step = read_json(path), model.validation.step
    try:
        model = dataclasses.replace(model, objective=_objective(stored.get("fitted", {}), validation_rows))
        if stored.get("weights_step", step) != step:
            return model
        decision = Decision(
            tuple(float(stored["thresholds"][name]) for name in model.labels), int(stored["min_labels"])
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is incomplete ({error!r}). Delete it, and run `core-tf tune` again.") from error
    return dataclasses.replace(model, decision=decision, is_tuned=model.objective is not None, tuned_on=None)


def _objective(fitted: dict[str, Any], validation_rows: int) -> TuningObjective | None:
    """Recovers the objective of `tune`, which noted no file. Only its rule, not `--fit_threshold`'s, has `windows`."""
    if "windows" not in fitted:
        return None
    rows = None if fitted["rows"] == validation_rows else TuningRows(fitted["rows"])
    return TuningObjective(ThresholdOptions.from_values(fitted), fitted["windows"], rows)


def with_current_encoder_entry(manifest: dict[str, Any]) -> dict[str, Any]:
    """Converts a manifest of format version 1, which spread the encoder over four entries."""
    values = dict(manifest)
    rules = {name: values.pop(name) for name in ("lower_case", "strip_accents")}
    values["encoder"] = {
        "config": values["encoder"],
        "tokenizer": {"kind": "wordpiece", "special_tokens": dataclasses.asdict(SpecialTokens()), "rules": rules},
        "hub_graph": values.pop("hub_graph"),
        "has_pooler": True,
    }
    return values
