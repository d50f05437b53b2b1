"""The one way from a run folder to answers. Every verb, the estimator and the export go through it."""

from __future__ import annotations

import dataclasses
import logging
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from core_tf.compute.options import ComputeOptions
from core_tf.inference.explanation import Explanation, explain
from core_tf.inference.prediction import Prediction, callers_rule, warn_of_cut_texts
from core_tf.models import families
from core_tf.runs.folder import RunFolder
from core_tf.runs.published import StoredModel

if TYPE_CHECKING:
    from core_tf.inference.scorer import Scorer

log = logging.getLogger(__name__)
_DEFAULT_COMPUTE = ComputeOptions()


class Predictor:
    """Gives texts their scores and labels, by the model that the run had published when this was made.

    `windows`, `threshold` and `top_k` take the place of the model's own. TensorFlow and the weights are loaded at
    the first use, so that bad input is refused before that wait.
    """

    def __init__(
        self,
        run: RunFolder,
        compute: ComputeOptions = _DEFAULT_COMPUTE,
        *,
        windows: int | None = None,
        threshold: float | None = None,
        top_k: int | None = None,
        one_device: bool = False,
    ) -> None:
        self.run = run
        self._stored: StoredModel | None = run.open_model()
        self.model = self._stored.model
        self.labels = self.model.labels
        self.windows = windows or self.model.windows
        own_rule = callers_rule(threshold, top_k, len(self.labels))
        self.decision, self._has_own_rule = own_rule or self.model.decision, own_rule is not None
        self._compute, self._one_device = _usable(compute, run.settings.model.model), one_device
        self._scorer: Scorer | None = None
        self._loading = threading.Lock()

    def predict(self, texts: Sequence[str]) -> Prediction:
        scores, decoded = self.scorer.predict(texts)
        return Prediction(scores, self.decision(scores, decoded))

    def explain(self, text: str) -> tuple[Explanation, bool]:
        """Explains the text's labels, best first, and says whether it has any. If not, its best label stands in."""
        (scores,), (predicted,) = self.predict([text])
        ranked = (-scores).argsort(kind="stable").tolist()
        chosen = [label for label in ranked if predicted[label]]
        return explain(self.scorer, text, chosen or ranked[:1]), bool(chosen)

    @property
    def scorer(self) -> Scorer:
        return self._scorer or self.load()

    def load(self) -> Scorer:
        """Loads TensorFlow and the weights, unless that is done. Threads may call it at once."""
        with self._loading:
            self._scorer = self._scorer or self._new_scorer()
            return self._scorer

    def _new_scorer(self) -> Scorer:
        from core_tf.compute.devices import Compute
        from core_tf.compute.failures import explaining_failures
        from core_tf.inference.scorer import Scorer
        from core_tf.runs.loading import load_network

        assert self._stored
        with explaining_failures():
            compute = Compute(self._compute, one_device=self._one_device)
            scorer = Scorer(load_network(self.run, self._stored, compute), compute, self.windows)
        self._stored = None  # Closes the file, whose mapped pages would count as memory in use.
        return scorer

    @property
    def weights(self) -> Mapping[str, Any]:
        return self.scorer.network.stored_weights

    def warn_if_rule_does_not_fit(self) -> None:
        """Says when the model's rule was not fitted to the scores that it is about to judge."""
        aim = self.model.aim
        if not aim or self._has_own_rule:
            return
        if not self.model.is_tuned:
            log.warning(
                "The thresholds for %s were fitted to earlier weights, so they do not apply. Let training finish, or "
                "run `core-tf tune` again.",
                aim.describe(),
            )
        elif self.windows != aim.windows:
            log.warning(
                "The thresholds were tuned with --windows=%d, and --windows=%d gives other scores. Tune with the same.",
                aim.windows,
                self.windows,
            )

    def warn_of_cut_texts(self) -> None:
        """Says how many texts were too long since the last call."""
        if scorer := self._scorer:
            sequence = scorer.network.sequence
            warn_of_cut_texts(scorer.texts_cut, sequence.span(self.windows), sequence.max_length)
            scorer.texts_cut = 0


def _usable(options: ComputeOptions, model: str) -> ComputeOptions:
    """Puts back the default of each option that this model cannot use."""
    defaults = {name: getattr(_DEFAULT_COMPUTE, name) for name in families.foreign_flags(model) & {"precision", "xla"}}
    for name, default in defaults.items():
        if getattr(options, name) != default:
            log.warning("--model=%s does not use --%s: ignored.", model, name)
    return dataclasses.replace(options, **defaults)
