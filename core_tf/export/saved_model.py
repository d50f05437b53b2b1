"""One SavedModel that takes raw text, and holds the tokenizer, the label names and all that decides an answer."""

from __future__ import annotations

import logging
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from core_tf import limits
from core_tf.compute.failures import explaining_failures
from core_tf.export.graph_rule import answered
from core_tf.export.graph_tokenizer import GraphTokenizer
from core_tf.export.model_card import write_model_card
from core_tf.inference.run_predictor import RunPredictor
from core_tf.models.head import Tensors
from core_tf.runs.folder import RunFolder
from core_tf.serving.format import write_next_version

log = logging.getLogger(__name__)
# A request is worked through in pieces of these sizes, one at a time, so that its memory is bounded.
_TEXTS_AT_ONCE = 64
_TOKENS_AT_ONCE = 4096
_SCORES_AT_ONCE = 500_000


def export(run: RunFolder, export_dir: Path, windows: int | None = None) -> Path:
    """Writes the run's published model as the next numbered version, and returns its folder."""
    predictor = RunPredictor.for_export(run, windows)

    def write(folder: Path) -> None:
        reads_text = not predictor.scorer.tokenizer.vocabulary.is_of_bytes
        if not reads_text:
            log.warning(
                "TensorFlow has no byte-level BPE, so this SavedModel takes no raw text, and has only the signature "
                "from_token_ids. Tokenize with its assets.extra/tokenizer.json, or export with --to=onnx."
            )
        served = _ServedWithTokenizer(predictor) if reads_text else _Served(predictor)
        signatures = {"from_token_ids": served.from_token_ids}
        if isinstance(served, _ServedWithTokenizer):
            signatures.update(serving_default=served.from_text, restricted=served.restricted)
        tf.saved_model.save(
            served, str(folder), signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        )
        predictor.scorer.tokenizer.save(folder / "assets.extra")
        write_model_card(predictor, predictor, folder, export_dir, "a SavedModel")

    with explaining_failures():
        return write_next_version(export_dir, write)


def _texts(name: str) -> tf.TensorSpec:
    return tf.TensorSpec([None], tf.string, name=name)


class _Served(tf.Module):
    """What is saved: the network and all that follows it."""

    def __init__(self, predictor: RunPredictor) -> None:
        super().__init__()
        self._network = network = predictor.scorer.network
        # Only these are tracked: saving the Keras model would trace each layer again, for training too.
        self.weights = [*network.model.variables, *(network.blend.weights.values() if network.blend else ())]
        self._model, self._decision, self._kept_tokens = predictor.model, predictor.decision, predictor.kept_tokens

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32, name="token_ids")], autograph=False)
    def from_token_ids(self, token_ids: tf.Tensor) -> Tensors:
        """Scores rows of token ids without special tokens, padded with the id of the encoder's padding token."""
        ids = tf.RaggedTensor.from_tensor(token_ids, padding=self._network.encoder.vocabulary.pad_id)
        return self._named(self._answer(ids[:, : self._kept_tokens]))

    def _named(self, answer: Tensors) -> Tensors:
        outputs = {name: values for name, values in answer.items() if name != "labels"}
        names = tf.gather(tf.constant(self._network.labels), answer["labels"])
        return {**outputs, "label_names": tf.ensure_shape(names, answer["scores"].shape)}

    @tf.function(input_signature=[tf.RaggedTensorSpec([None, None], tf.int32, 1)], autograph=False)
    def _answer(self, ids: tf.RaggedTensor) -> Tensors:
        """Scores every label for each text; or, past the limit for that, gives those of its shortlist."""
        count = len(self._network.labels)
        width = count if count <= limits.LABELS_ALL_SCORED else self._network.shortlist_size
        types = {"scores": tf.float32, "predicted": tf.bool, "labels": tf.int32}
        types |= {"suggested": tf.bool} if self._decision.suggests else {}
        specs = {name: tf.TensorSpec([None, width], dtype) for name, dtype in types.items()}
        if self._decision.sure:
            specs["sure"] = tf.TensorSpec([None], tf.bool)

        def piece(start: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            end = start + max(_SCORES_AT_ONCE // count, _TEXTS_AT_ONCE)
            logits, *decoded = self._text_outputs(ids[start:end])
            answer = answered(
                logits, next(iter(decoded), None), self._model, self._decision, self._network.shortlist_size
            )
            labels = tf.zeros_like(answer["scores"], tf.int32) + tf.range(count)
            if width < count:
                labels = tf.math.top_k(answer["scores"], width).indices
                answer.update(
                    {name: tf.gather(answer[name], labels, batch_dims=1) for name in types.keys() - {"labels"}}
                )
            return end, [{**answer, "labels": labels}[name] for name in specs]

        results = _in_pieces(piece, ids.nrows(tf.int32), list(specs.values()))
        return {name: tf.ensure_shape(result, spec.shape) for (name, spec), result in zip(specs.items(), results)}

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


class _ServedWithTokenizer(_Served):
    """Also takes raw text."""

    def __init__(self, predictor: RunPredictor) -> None:
        super().__init__(predictor)
        self.tokenizer = GraphTokenizer(self._network.tokenizer)

    @tf.function(input_signature=[_texts("text")], autograph=False)
    def from_text(self, text: tf.Tensor) -> Tensors:
        return self._named(self._answer_texts(text))

    @tf.function(input_signature=list(map(_texts, ("text", "only_labels", "without_labels"))), autograph=False)
    def restricted(self, text: tf.Tensor, only_labels: tf.Tensor, without_labels: tf.Tensor) -> Tensors:
        """Answers as `from_text` does, but gives only the labels that the two lists allow. An empty one allows all."""
        allowed, barred = self._marked(only_labels) | (tf.size(only_labels) == 0), self._marked(without_labels)
        if self._model.constraints:
            barred = tf.reduce_any(tf.gather(barred, self._model.constraints.lineages), axis=1)
        answer = self._answer_texts(text)
        kept = tf.gather(allowed & ~barred, answer["labels"])
        return self._named(
            {**answer, **{name: answer[name] & kept for name in answer.keys() & {"predicted", "suggested"}}}
        )

    def _marked(self, names: tf.Tensor) -> tf.Tensor:
        """Marks the labels that have those names, and refuses any other name."""
        count = len(self._network.labels)
        distinct, places = tf.unique(tf.concat([self._network.labels, names], axis=0))
        with tf.control_dependencies([tf.Assert(tf.size(distinct) == count, ["No such labels:", distinct[count:]])]):
            return tf.math.unsorted_segment_sum(tf.ones_like(names, tf.int32), places[count:], count) > 0

    @tf.function(input_signature=[_texts("text")], autograph=False)
    def _answer_texts(self, text: tf.Tensor) -> Tensors:
        return self._answer(self._tokenize(text))

    def _tokenize(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Gives the ids that the windows cover, `[batch, (tokens)]`."""

        def piece(start: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            ids = self.tokenizer(texts[start : start + _TEXTS_AT_ONCE])[:, : self._kept_tokens]
            return start + _TEXTS_AT_ONCE, [ids.values, ids.row_lengths()]

        specs = [tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.int64)]
        return tf.RaggedTensor.from_row_lengths(*_in_pieces(piece, tf.size(texts), specs), validate=False)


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
