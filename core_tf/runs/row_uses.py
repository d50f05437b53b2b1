"""What a model has used each row for, and so which rows may still fit its rule and which may grade it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from core_tf.data.examples import Example
from core_tf.data.splitting.splits import text_keys
from core_tf.models import MODELS
from core_tf.runs.folder import RunFolder
from core_tf.runs.objective import TuningRows
from core_tf.runs.published import PublishedModel


class RowUses:
    """Tells, by their texts, the rows that trained a model's weights, that chose them, and that fitted the rest.

    With `has_callers_rule`, the model's own rule is not in use, so the rows that fitted only that may grade.
    """

    def __init__(self, run: RunFolder, model: PublishedModel, has_callers_rule: bool = False) -> None:
        self._run, self._model = run, model
        self.trained = run.trained_rows()
        tuned_for = model.objective if model.is_tuned else None
        # The user's rows, if they fitted the rule. Before format version 3 only `objective.rows` tells.
        is_on_users_rows = model.tuned_on != b"" and tuned_for and (model.tuned_on or tuned_for.rows)
        self._tuning_rows = tuned_for.rows if tuned_for and is_on_users_rows and not has_callers_rule else None
        is_fitted = bool(tuned_for) or run.settings.training.fit_threshold
        self.validation_fitted_rule = is_fitted and not is_on_users_rows and not has_callers_rule

    def may_fit(self, examples: Sequence[Example]) -> np.ndarray:
        """Marks the examples on which a rule may be fitted: neither trained on, nor test rows."""
        return ~self.trained.among(examples) & ~self.are_test_rows(examples)

    def are_test_rows(self, examples: Sequence[Example]) -> np.ndarray:
        return np.isin(text_keys(examples), text_keys(self._run.held_out("test")))

    def fitted(self, examples: Sequence[Example]) -> np.ndarray:
        """Marks the examples that fitted the blend, the calibration, or the rule."""
        model, keys = self._model, text_keys(examples)
        fitted = np.zeros(len(examples), bool)
        is_calibrated = model.calibration and model.calibration.changes_scores
        is_solved = MODELS[self._run.settings.model.model].is_solved  # An SVM's margins always have a calibration.
        if self.validation_fitted_rule or model.validation.blend or is_calibrated or is_solved:
            fitted |= np.isin(keys, text_keys(self._validation_rows()))
        if rows := self._tuning_rows:
            fitted |= np.isin(keys, np.frombuffer(model.tuned_on or b"", "<u8"))
            fitted |= not model.tuned_on and TuningRows.of(examples, None, rows.reading).sha256 == rows.sha256
        return fitted

    def caveats(self, examples: Sequence[Example], is_out_of_fold: bool = False) -> dict[str, Any]:
        """Gives the counts and notes that must stand beside any figure on these rows, as `evaluate` prints them."""
        fitted, total = int(self.fitted(examples).sum()), len(examples)
        caveats: dict[str, Any] = {"fitted_rows": fitted}
        if fitted and is_out_of_fold and self.validation_fitted_rule:
            caveats["cross_fitted"] = True
        elif fitted:
            caveats["fitted_rows_note"] = (
                f"{fitted:,} of the {total:,} rows fitted the model's thresholds, calibration or blend, so figures on "
                "them flatter it. Other rows, given with --data, give a fair figure."
            )
        elif chose := int(np.isin(text_keys(examples), text_keys(self._run.held_out("val"))).sum()):
            caveats["fitted_rows_note"] = (
                f"{chose:,} of the {total:,} rows are validation rows. They chose the model, so figures on them "
                "flatter it. Other rows, given with --data, give a fair figure."
            )
        elif (rows := self._tuning_rows) and not self._model.tuned_on:
            caveats["fitted_rows_note"] = (
                f"An earlier release tuned this run, and did not note on which {rows.count:,} rows. Any among these "
                "flatter the model. `core-tf tune` notes them."
            )
        if not is_out_of_fold and (note := self.trained.describe(examples)):
            caveats.update(trained_rows=int(self.trained.among(examples).sum()), trained_rows_note=note)
        return caveats

    def _validation_rows(self) -> Sequence[Example]:
        validation = self._model.validation
        return self._run.out_of_fold(validation)[0] if validation.out_of_fold else self._run.held_out("val")
