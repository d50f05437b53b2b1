"""Makes a student's encoder of its teacher's. It keeps the tokenizer, and so the languages."""

from __future__ import annotations

import dataclasses
import logging

import numpy as np

from core_tf.encoders.convolution import config as convolution
from core_tf.encoders.encoder import Encoder
from core_tf.encoders.loading import Scope, build_encoder, with_fast_blocks
from core_tf.encoders.options import EncoderOptions
from core_tf.encoders.weights import WORD_TABLE

log = logging.getLogger(__name__)
_DROPOUT = 0.1


def student_encoder(teacher: Encoder, layers: int, width: int, options: EncoderOptions, building: Scope) -> Encoder:
    """Keeps the teacher's first `layers`; or with none, its word table at that `width`, under a new convolution."""
    teacher = with_fast_blocks(teacher)
    values = teacher.weight_values()
    own, config, model_type = teacher.config, teacher.config, teacher.model_type
    if layers:
        config = dataclasses.replace(own, num_layers=min(layers, max(own.num_layers - 1, 1)))
        log.info("The student starts from the first %d of the teacher's %d layers.", config.num_layers, own.num_layers)
    else:
        width, model_type = min(width, own.hidden_size), convolution.MODEL_TYPE
        config = convolution.ConvolutionConfig(own.vocab_size, width, 1, own.max_positions, _DROPOUT)
        values = {WORD_TABLE: narrowed(values[WORD_TABLE], width)}
        log.info("The student starts from the teacher's word table, cut to a width of %d.", width)
    with building():
        student = build_encoder(config, teacher.tokenizer, options, model_type)
    for name, weight in student.all_weights.items():
        if layers or name in values:
            weight.assign(values[name])
    return dataclasses.replace(student, has_pooler=teacher.has_pooler, prompt=teacher.prompt)


def narrowed(table: np.ndarray, width: int) -> np.ndarray:
    """Gives the first principal components of the vectors' directions, at a variance of 1 on average."""
    directions = table / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)
    directions -= directions.mean(axis=0)
    components = directions @ np.linalg.eigh(directions.T @ directions)[1][:, ::-1][:, :width]
    return components / components.std()
