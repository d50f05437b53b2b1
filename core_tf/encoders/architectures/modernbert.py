"""ModernBERT (Warner et al., 2024), and the models that keep its network, such as Granite's embeddings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from core_tf.encoders.architectures import Architecture, check_supported
from core_tf.nn.config import ModernBertConfig

if TYPE_CHECKING:
    from core_tf.nn.backend import keras

_SUPPORTED = {"hidden_activation": ("gelu",), **dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), (False,))}


def read_config(values: Mapping[str, Any]) -> ModernBertConfig:
    check_supported(values, _SUPPORTED)
    layers, every = values["num_hidden_layers"], values.get("global_attn_every_n_layers", 3)
    # Transformers 5 saves the kinds of layer and their rotations in another form than earlier releases.
    kinds = values.get("layer_types") or ["sliding_attention" if n % every else "full_attention" for n in range(layers)]
    rotations = values.get("rope_parameters") or {}
    for rotation in rotations.values():
        check_supported(rotation, {"rope_type": ("default",)})
    global_theta = rotations.get("full_attention", {}).get("rope_theta") or values["global_rope_theta"]
    local_theta = rotations.get("sliding_attention", {}).get("rope_theta") or values.get("local_rope_theta")
    return ModernBertConfig(
        vocab_size=values["vocab_size"],
        hidden_size=values["hidden_size"],
        num_layers=layers,
        num_heads=values["num_attention_heads"],
        intermediate_size=values["intermediate_size"],
        max_positions=values["max_position_embeddings"],
        local_layers=[index for index, kind in enumerate(kinds) if kind == "sliding_attention"],
        local_reach=values["local_attention"] // 2,
        global_theta=global_theta,
        local_theta=local_theta or global_theta,
        hidden_dropout=values.get("mlp_dropout", 0.0),
        attention_dropout=values.get("attention_dropout", 0.0),
        layer_norm_epsilon=values.get("norm_eps", 1e-5),
    )


def build_layer(config: ModernBertConfig, freeze_word_table: bool) -> keras.layers.Layer:
    from core_tf.encoders.modern_bert import ModernBertEncoder

    return ModernBertEncoder(config, freeze_word_table)


ARCHITECTURE = Architecture(
    read_config,
    prefix="model.",
    parts=("embeddings.", "layers.", "final_norm."),
    renames={
        "tok_embeddings": "word_embeddings",
        r"^embeddings\.norm\.": "embeddings/layer_norm/",
        r"^layers\.(\d+)\.": r"transformer/layer_\1/",
        r"attn_norm\.": "attention_norm/",
        r"(mlp|final)_norm\.": r"\1_norm/",
        r"attn\.Wqkv\.": "qkv/",
        r"attn\.Wo\.": "attention_output/",
        r"mlp\.Wi\.": "intermediate/",
        r"mlp\.Wo\.": "output/",
    },
    config_type=ModernBertConfig,
    build_layer=build_layer,
)
