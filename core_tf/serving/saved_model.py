"""One SavedModel that takes raw text, and holds the tokenizer, the label names and the thresholds."""

from __future__ import annotations

from pathlib import Path

import tensorflow as tf

from core_tf.compute.failures import explaining_failures
from core_tf.evaluation.decision import Decision
from core_tf.inference.predictor import Predictor
from core_tf.models.head import Tensors
from core_tf.models.network import Network
from core_tf.runs.folder import RunFolder
from core_tf.serving.versions import write_next_version


def export(run: RunFolder, export_dir: Path, windows: int | None = None) -> Path:
    """Writes the run's published model as the next numbered version, and returns its folder."""
    predictor = Predictor(run, windows=windows, one_device=True)
    predictor.warn_if_rule_does_not_fit()

    def write(folder: Path) -> None:
        network = predictor.scorer.network
        served = _Served(network, predictor.decision, predictor.windows)
        signatures = {"serving_default": served.from_text, "from_token_ids": served.from_token_ids}
        tf.saved_model.save(
            served, str(folder), signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        )
        network.tokenizer.save(folder / "assets.extra")

    with explaining_failures():
        return write_next_version(export_dir, write)


class _Served(tf.Module):
    """What is saved: the network between its tokenizer and its rule."""

    def __init__(self, network: Network, decision: Decision, windows: int) -> None:
        super().__init__()
        # Only these are tracked: saving the Keras model would trace each layer again, for training too.
        self.weights = [*network.model.variables, *(network.words.weights.values() if network.words else ())]
        self.tokenizer = network.tokenizer
        self._network, self._decision, self._windows = network, decision, windows

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="text")], autograph=False)
    def from_text(self, text: tf.Tensor) -> Tensors:
        return self._answer(self.tokenizer(text))

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32, name="token_ids")], autograph=False)
    def from_token_ids(self, token_ids: tf.Tensor) -> Tensors:
        """Scores rows of token ids without special tokens, padded with the id of the encoder's padding token."""
        padding = self._network.encoder.vocabulary.pad_id
        return self._answer(tf.RaggedTensor.from_tensor(token_ids, padding=padding))

    def _answer(self, ids: tf.RaggedTensor) -> Tensors:
        sequence, labels = self._network.sequence, self._network.labels
        windows, owners = sequence.windows_in_graph(ids[:, : sequence.span(self._windows)])
        # One more, empty row: some kernels fail on a batch of none.
        lengths = tf.cast(windows.row_lengths(), tf.int32)
        filler = tf.cast(tf.size(lengths) == 0, tf.int32)
        padded = tf.pad(windows.to_tensor(), [[0, filler], [0, 0]]), tf.pad(lengths, [[0, filler]])
        outputs = self._network(*padded)

        def highest(by_window: tf.Tensor) -> tf.Tensor:
            return tf.math.unsorted_segment_max(tf.cast(by_window[: tf.size(lengths)], tf.float32), owners, ids.nrows())

        scores = tf.sigmoid(highest(outputs["logits"]))
        return {
            "scores": scores,
            "predicted": highest(outputs["decoded"]) > 0 if self._decision.by_decoder else self._decide(scores),
            "label_names": tf.tile([labels], [tf.shape(scores)[0], 1]),
        }

    def _decide(self, scores: tf.Tensor) -> tf.Tensor:
        """Does what `Decision` does, in the graph."""
        passed = scores >= tf.constant(self._decision.thresholds)
        if not self._decision.min_labels:
            return passed
        order = tf.argsort(tf.where(passed, 2.0, scores), direction="DESCENDING", stable=True)
        return passed | (tf.argsort(order) < self._decision.min_labels)
