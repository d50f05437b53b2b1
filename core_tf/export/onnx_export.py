"""Exports a run for ONNX Runtime."""

from __future__ import annotations

import dataclasses
import json
import logging
import math
from collections.abc import Collection
from pathlib import Path

import numpy as np

from core_tf.encoders.convolution.config import ConvolutionConfig
from core_tf.errors import UserError
from core_tf.export.model_card import write_model_card
from core_tf.export.onnx_check import SelfCheck
from core_tf.inference.held_out import drift_reference
from core_tf.inference.run_predictor import RunPredictor
from core_tf.models import MODELS
from core_tf.runs.folder import RunFolder
from core_tf.serving.format import GRAPH_FILE, TOKENIZER_FILE, ExportedModel, write_next_version
from core_tf.serving.predictor import OnnxPredictor

log = logging.getLogger(__name__)
# The others on BERT: bert_onelab takes a pass for each label, and bert_labseq decodes with an LSTM and a CRF.
EXPORTABLE = tuple(
    name for name, kind in MODELS.items() if kind.is_pretrained and not kind.decodes and name != "bert_onelab"
)
_CONVOLUTION_TOKENS = 2048
_MOST_BYTES = 2_000_000_000  # In an ONNX file.
_SHARES_IN_FLOAT32 = (1 / 8, 1 / 4, 1 / 2, 1)  # Of the products, tried in turn if int8 spoils the answers.


def export(run: RunFolder, export_dir: Path, windows: int | None = None, int8: bool = False) -> Path:
    """Writes the run's published model as the next numbered version, if it passes its check, and returns its folder."""
    if (name := run.settings.model.model) not in EXPORTABLE:
        raise UserError(
            f"--to=onnx cannot export --model={name}, only {', '.join(EXPORTABLE)}. Leave out --to for a SavedModel."
        )
    predictor = RunPredictor.for_export(run, windows)
    import tensorflow as tf  # A refusal need not wait for it.

    with tf.device("/CPU:0"):  # An A100 or later multiplies in TensorFloat-32, whose error would fail the check.
        return write_next_version(export_dir, lambda folder: _write(predictor, folder, export_dir, int8))


def _write(predictor: RunPredictor, folder: Path, export_dir: Path, int8: bool) -> None:
    from core_tf.export.onnx_network import OnnxNetwork

    network = predictor.scorer.network
    weights = [*network.stored_weights.values(), *network.encoder.frozen_weights.values()]
    if sum(weight.shape.num_elements() * weight.dtype.size for weight in weights) > _MOST_BYTES:
        raise UserError("The model's weights do not fit the 2 GB of an ONNX file. Leave out --to for a SavedModel.")
    model = ExportedModel(
        labels=predictor.labels,
        decision=predictor.decision,
        windows=predictor.windows,
        max_text_tokens=network.sequence.max_text_tokens,
        max_length=network.sequence.max_length,
        unknown_id=network.encoder.vocabulary.unk_id,
        int8=False,
        reading=predictor.model.reading,
        constraints=predictor.model.constraints,
        calibration=predictor.model.calibration,
        reads_html=network.tokenizer.reads_html,
        label_map=predictor.run.manifest.label_map,
        untagged=predictor.run.untagged,
    )
    if isinstance(network.encoder.config, ConvolutionConfig):  # So little arithmetic that each call's own cost counts.
        model = dataclasses.replace(model, micro_batch_tokens=_CONVOLUTION_TOKENS)
    folder.mkdir()
    pipeline = {"version": "1.0", "added_tokens": [], **network.tokenizer.pipeline()}
    (folder / TOKENIZER_FILE).write_text(json.dumps(pipeline, ensure_ascii=False), encoding="utf-8")
    graphs = OnnxNetwork(network)

    def written(int8: bool, in_float32: Collection[int] = ()) -> OnnxPredictor:
        graphs.write(folder / GRAPH_FILE, int8, in_float32)
        dataclasses.replace(model, int8=int8).write(folder)
        return OnnxPredictor(folder)

    # Each export is let go before the next is made, since it holds its weights twice.
    check = SelfCheck(predictor)
    check.float32(written(False))  # Also for int8, whose rounding would hide a fault in the conversion.
    if int8 and check.is_spoiled(answers := check.answer(written(True))):
        worst_first = np.argsort(-graphs.rounding_errors(check.sample(OnnxPredictor(folder)))).tolist()
        for share in _SHARES_IN_FLOAT32:
            kept = worst_first[: math.ceil(share * len(worst_first))]
            if not check.is_spoiled(answers := check.answer(written(True, kept))):
                break
        log.info("int8 spoiled the answers, so %d of %d products stay in float32.", len(kept), len(worst_first))
    exported = OnnxPredictor(folder)
    if int8:
        check.int8(exported, answers)
    dataclasses.replace(exported.model, reference=drift_reference(predictor, exported)).write(folder)
    write_model_card(predictor, exported, folder, export_dir, f"an ONNX model in {'int8' if int8 else 'float32'}")
