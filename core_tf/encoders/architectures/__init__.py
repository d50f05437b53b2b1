"""The networks that load from Hugging Face, by the `model_type` of their `config.json`.

A further one that is shaped like BERT takes a file in this package that defines `ARCHITECTURE`, and a line here.
"""

import importlib

from core_tf.encoders.architectures.architecture import Architecture

MODEL_TYPES = (
    "bert",
    "distilbert",
    "mpnet",
    "xlm-roberta",
)


def architecture_of(model_type: str) -> Architecture:
    return importlib.import_module(f"{__name__}.{model_type.replace('-', '_')}").ARCHITECTURE
