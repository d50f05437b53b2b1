"""One SavedModel that takes raw text, and holds the tokenizer, the label names and the thresholds."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from core_tf import limits
from core_tf.compute.failures import explaining_failures
from core_tf.evaluation.decision import Decision
from core_tf.export.graph_tokenizer import GraphTokenizer
from core_tf.inference.run_predictor import RunPredictor
from core_tf.models.head import Tensors
from core_tf.models.network import Network
from core_tf.runs.folder import RunFolder
from core_tf.runtime.format import write_next_version

# A request is worked through in pieces of these sizes, one at a time, so that its memory is bounded.
_TEXTS_AT_ONCE = 64
_TOKENS_AT_ONCE = 4096


def export(run: RunFolder, export_dir: Path, windows: int | None = None) -> Path:
    """Writes the run's published model as the next numbered version, and returns its folder."""
    predictor = RunPredictor(run, windows=windows, one_device=True)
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
        self.weights = [*network.model.variables, *(network.blend.weights.values() if network.blend else ())]
        self.tokenizer = GraphTokenizer(network.tokenizer)
        self._network, self._decision, self._kept_tokens = (
            network,
            decision,
            network.sequence.text_windows.span(windows),
        )

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="text")], autograph=False)
    def from_text(self, text: tf.Tensor) -> Tensors:
        return self._answer(self._tokenize(text))

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32, name="token_ids")], autograph=False)
    def from_token_ids(self, token_ids: tf.Tensor) -> Tensors:
        """Scores rows of token ids without special tokens, padded with the id of the encoder's padding token."""
        padding = self._network.encoder.vocabulary.pad_id
        return self._answer(tf.RaggedTensor.from_tensor(token_ids, padding=padding)[:, : self._kept_tokens])

    def _tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Gives the ids that the windows cover, `[batch, (tokens)]`."""

        def piece(start: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            ids = self.tokenizer(texts[start : start + _TEXTS_AT_ONCE])[:, : self._kept_tokens]
            return start + _TEXTS_AT_ONCE, [ids.values, ids.row_lengths()]

        specs = [tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.int64)]
        return tf.RaggedTensor.from_row_lengths(*_in_pieces(piece, tf.size(texts), specs), validate=False)

    def _answer(self, ids: tf.RaggedTensor) -> Tensors:
        """Scores every label for each text; or, past the limit for that, gives those of its shortlist."""
        names = tf.constant(self._network.labels)
        if len(self._network.labels) <= limits.LABELS_ALL_SCORED:
            logits, *decoded = self._text_outputs(ids)
            labels = tf.tile([tf.range(tf.size(names))], [tf.shape(logits)[0], 1])
        else:
            (logits, labels), decoded = self._shortlists(ids), []
        scores = tf.sigmoid(logits)
        return {
            "scores": scores,
            "predicted": decoded[0] > 0 if decoded else self._decide(scores, labels),
            "label_names": tf.ensure_shape(tf.gather(names, labels), scores.shape),
        }

    def _shortlists(self, ids: tf.RaggedTensor) -> list[tf.Tensor]:
        """Gives each text's best logits and their labels, `[batch, shortlist]`."""
        size = self._network.shortlist_size

        def piece(start: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            (logits,) = self._text_outputs(ids[start : start + _TEXTS_AT_ONCE])
            return start + _TEXTS_AT_ONCE, list(tf.math.top_k(logits, size))

        specs = [tf.TensorSpec([None, size]), tf.TensorSpec([None, size], tf.int32)]
        return _in_pieces(piece, ids.nrows(tf.int32), specs)

    def _text_outputs(self, ids: tf.RaggedTensor) -> list[tf.Tensor]:
        """Gives the highest of `_label_outputs` in each text's windows, `[batch, labels]`."""
        windows, owners = self._network.sequence.windows_in_graph(ids)
        longest_first = tf.argsort(windows.row_lengths(), direction="DESCENDING")
        return [
            tf.math.unsorted_segment_max(by_window, tf.gather(owners, longest_first), ids.nrows())
            for by_window in self._label_outputs(tf.gather(windows, longest_first))
        ]

    def _label_outputs(self, windows: tf.RaggedTensor) -> list[tf.Tensor]:
        """Gives the logits, and `decoded` if that decides, each `[windows, labels]`. The longest window is first."""
        network, sequence = self._network, self._network.sequence
        names = ["logits", "decoded"] if self._decision.by_decoder else ["logits"]
        lengths = tf.cast(windows.row_lengths(), tf.int32)

        def piece(start: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            length = sequence.max_length if sequence.fixed_length else lengths[start] + sequence.overhead
            fitting = _TOKENS_AT_ONCE * sequence.tokens_per_unit // length
            end = start + tf.clip_by_value(fitting, 1, network.rows_at_once)
            outputs = network(windows[start:end].to_tensor(), lengths[start:end])
            if network.shortlist_size:
                return end, [_for_all_labels(outputs["logits"], outputs["shortlist"], len(network.labels))]
            return end, [tf.cast(outputs[name], tf.float32) for name in names]

        return _in_pieces(piece, tf.size(lengths), [tf.TensorSpec([None, len(network.labels)])] * len(names))

    def _decide(self, scores: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        """Does what `Decision` does, in the graph."""
        passed = scores >= tf.ensure_shape(tf.gather(self._decision.thresholds, labels), scores.shape)
        if not self._decision.min_labels:
            return passed
        order = tf.argsort(tf.where(passed, 2.0, scores), direction="DESCENDING", stable=True)
        return passed | (tf.argsort(order) < self._decision.min_labels)


def _for_all_labels(logits: tf.Tensor, shortlist: tf.Tensor, label_count: int) -> tf.Tensor:
    """Spreads a shortlist's logits over `[rows, labels]`. Any other label gets the lowest float, which scores 0."""
    rows = tf.shape(logits)[0]
    cells = shortlist + tf.range(rows)[:, None] * label_count
    return tf.reshape(tf.math.unsorted_segment_max(logits, cells, rows * label_count), [-1, label_count])


def _in_pieces(
    piece: Callable[[tf.Tensor], tuple[tf.Tensor, list[tf.Tensor]]], count: tf.Tensor, specs: list[tf.TensorSpec]
) -> list[tf.Tensor]:
    """Loops in the graph over `count` rows, and joins the results, which `specs` describe, along their first axis.

    `piece` takes the index of its first row, and gives that of the next piece's, and its results.
    """

    def step(start: tf.Tensor, arrays: list[tf.TensorArray]) -> tuple[tf.Tensor, list[tf.TensorArray]]:
        end, results = piece(start)
        return end, [array.write(array.size(), result) for array, result in zip(arrays, results)]

    def started(spec: tf.TensorSpec) -> tf.TensorArray:
        array = tf.TensorArray(spec.dtype, 0, dynamic_size=True, infer_shape=False, element_shape=spec.shape)
        return array.write(0, tf.zeros([0, *spec.shape[1:]], spec.dtype))  # The result if there is no row.

    first = tf.constant(0), list(map(started, specs))
    _, arrays = tf.while_loop(lambda start, _: start < count, step, first, parallel_iterations=1)
    return [array.concat() for array in arrays]
