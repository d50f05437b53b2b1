"""Opens a run folder for answers and explanations."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from core_tf.answers.predictor import Predictor
from core_tf.compute.options import ComputeOptions
from core_tf.errors import UserError
from core_tf.inference.explanation import Explanation, explain
from core_tf.models import families
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder
from core_tf.runs.published import PublishedModel, StoredModel
from core_tf.runs.row_uses import RowUses

if TYPE_CHECKING:
    from core_tf.inference.scorer import NetworkScorer

log = logging.getLogger(__name__)
_DEFAULT_COMPUTE = ComputeOptions()
_UNFINISHED = (
    "{} is unfinished: its weights lack their blend, calibration or tuned rule, and so answer worse. Wait until its "
    "training ends, or repeat its `core-tf train` command."
)


class RunPredictor(Predictor[PublishedModel, "NetworkScorer"]):
    """The `Predictor` of the model that the run had published when this was made. `changes` are that class's."""

    def __init__(
        self, run: RunFolder, compute: ComputeOptions = _DEFAULT_COMPUTE, *, one_device: bool = False, **changes: Any
    ) -> None:
        self.run, stored = run, run.open_model()
        self._file: tensors.TensorFile | None = stored.weights
        self.checksum, self._is_as_stored = stored.weights.checksum, compute.precision == "float32"
        compute = _usable(compute, run.settings.model.model)
        super().__init__(stored.model, partial(load_scorer, run, stored, compute, one_device), **changes)

    @classmethod
    def for_export(cls, run: RunFolder, windows: int | None) -> RunPredictor:
        predictor = cls(run, windows=windows, one_device=True)
        if predictor.is_unfinished:
            raise UserError(_UNFINISHED.format(run.path))
        predictor.warn_if_rule_does_not_fit()
        return predictor

    @property
    def is_unfinished(self) -> bool:
        """Whether training has marked the run so, or the model lacks the calibration that it was to have."""
        is_owed = self.run.settings.training.calibrate and self.model.validation.micro_f1 is not None
        return self.run.unfinished.exists() or (is_owed and not self.model.calibration)

    @property
    def weights(self) -> Mapping[str, Any]:
        """The model's weights: from the network once that is loaded, and until then from their file."""
        return self._file.verified() if self._file is not None else self.scorer.network.stored_weights

    def load(self) -> NetworkScorer:
        scorer, self._file = super().load(), None  # Its mapped pages would count as memory in use.
        return scorer

    def stored_outputs(self, split: str) -> dict[str, np.ndarray]:
        """Gives what training stored of these weights' outputs for the `val` or `test` rows, if they apply."""
        if not (self._is_as_stored and self.windows == 1 and self.run.stored_scores.exists()):
            return {}
        file = tensors.TensorFile(self.run.stored_scores).verified()
        own = [name for name in file if name.startswith(split) and file.notes["weights"] == self.checksum]
        return {name.partition("/")[2]: file[name] for name in own}

    @cached_property
    def row_uses(self) -> RowUses:
        return RowUses(self.run, self.model, self.has_callers_rule)

    def explain(self, text: str, allowed: np.ndarray | None = None) -> tuple[Explanation, bool]:
        """Explains the text's labels, best first, and says whether it has any. If not, its best label stands in."""
        prediction = self.predict([text], allowed=allowed).likely()
        labels, chosen = prediction.labels[0], prediction.chosen(0)
        best = int(labels[(prediction.scores[0] + (0 if allowed is None else allowed[labels])).argmax()])
        explanation = explain(self.scorer, text, chosen or [best], self.windows)
        scores = prediction.for_all_labels(len(self.labels)).scores[0, chosen or [best]].tolist()
        evidence = [dataclasses.replace(own, score=score) for own, score in zip(explanation.evidence, scores)]
        return dataclasses.replace(explanation, evidence=evidence), bool(chosen)

    def warn_if_rule_does_not_fit(self) -> None:
        super().warn_if_rule_does_not_fit()
        if self.is_unfinished:
            log.warning("%s", _UNFINISHED.format(self.run.path))
        if self.model.objective and not (self.model.is_tuned or self.has_callers_rule):
            log.warning(
                "The thresholds for %s were fitted to earlier weights, so they do not apply. Let training finish, or "
                "run `core-tf tune` again.",
                self.model.objective.describe(),
            )


def load_scorer(
    run: RunFolder, stored: StoredModel, options: ComputeOptions, one_device: bool = False
) -> NetworkScorer:
    """Imports TensorFlow, and builds the network of a stored model."""
    from core_tf.compute.devices import Compute
    from core_tf.compute.failures import explaining_failures
    from core_tf.inference.scorer import NetworkScorer
    from core_tf.runs.loading import load_network

    with explaining_failures():
        compute = Compute(options, one_device=one_device)
        return NetworkScorer(load_network(run, stored, compute), compute)


def _usable(options: ComputeOptions, model: str) -> ComputeOptions:
    """Puts back the default of each option that this model cannot use."""
    defaults = {name: getattr(_DEFAULT_COMPUTE, name) for name in families.foreign_flags(model) & {"precision", "xla"}}
    for name, default in defaults.items():
        if getattr(options, name) not in (default, False):
            log.warning("--model=%s does not use --%s: ignored.", model, name)
    return dataclasses.replace(options, **defaults)
