"""Which flags each model reads, and where its defaults are not CORE's."""

from __future__ import annotations

from typing import Any

from core_tf.models import BASELINES, MODELS

_NETWORKS = (
    *("output_bias", "dropout", "independent_dropout", "init_from", "micro_batch_tokens", "checkpoint_steps"),
    *("epochs", "min_steps", "max_epochs", "max_steps", "batch_size", "length_buckets", "crop", "validation_steps"),
    *("patience", "blend_words", "minutes"),
    *("optimizer", "learning_rate", "head_rate_factor", "warmup", "weight_decay", "clip_norm", "average_weights"),
)
_FLAGS = {
    "bert": (
        *_NETWORKS,
        *("encoder", "tuned_encoder", "freeze_word_table", "encoder_dropout", "attention_dropout", "layer_decay"),
        *("precision", "xla", "label_words", "text_prefix"),
    ),
    "word_level": (*_NETWORKS, "vocabulary_size", "embedding_size", "word_vectors"),
    "svm": ("vocabulary_size", "svm_c"),
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "bert": {},
    "word_level": {
        **{"max_length": 500, "dropout": 0.5, "optimizer": "adam", "learning_rate": 1e-3, "clip_norm": 10.0},
        **{"warmup": 0.0, "weight_decay": 0.0, "layer_decay": 1.0},
    },
    "svm": {"max_length": 2000},
}


def defaults(model: str) -> dict[str, Any]:
    kind = MODELS[model]
    return {**_DEFAULTS[kind.family], **kind.defaults}


def foreign_flags(model: str) -> set[str]:
    """Gives the flags that some model reads, but not this one."""
    return {flag for other in MODELS for flag in _own_flags(other)} - _own_flags(model)


def baselines_flags() -> set[str]:
    """Gives the flags that only the paper's other systems read."""
    return set.intersection(*(foreign_flags(model) for model in MODELS.keys() - BASELINES.keys()))


def _own_flags(model: str) -> set[str]:
    kind = MODELS[model]
    return {*_FLAGS[kind.family], *kind.flags} - set(kind.without)
