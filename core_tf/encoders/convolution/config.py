"""The shape of a word table under convolutions."""

from __future__ import annotations

from dataclasses import dataclass

from core_tf.encoders.architectures import EncoderConfig

MODEL_TYPE = "convolution"


@dataclass(frozen=True)
class ConvolutionConfig(EncoderConfig):
    hidden_dropout: float
