"""ModernBERT (Warner et al., 2024), and the models that keep its network, such as Granite's embeddings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from core_tf.encoders.architectures import Architecture, EncoderConfig, check_supported

_SUPPORTED = {
    "hidden_activation": ("gelu",),
    "rope_scaling": (None,),
    **dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), (False,)),
}


@dataclass(frozen=True)
class ModernBertConfig(EncoderConfig):
    num_heads: int
    intermediate_size: int
    local_layers: Sequence[int]  # The others attend to the whole sequence.
    local_reach: int  # In a local layer, a token sees this many on either side.
    global_theta: float  # The bases of the rotary positions.
    local_theta: float
    hidden_dropout: float
    attention_dropout: float
    layer_norm_epsilon: float

    def is_local(self, layer: int) -> bool:
        return layer in self.local_layers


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


ARCHITECTURE = Architecture(
    ModernBertConfig,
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
)
