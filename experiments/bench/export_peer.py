"""Makes the serving peer: exported from PyTorch, fused by ONNX Runtime's transformer optimiser, and in int8.

python -m experiments.bench.export_peer ENCODER RUN OUTPUT.onnx
"""

from __future__ import annotations

import sys
from pathlib import Path

import onnx
import torch
import transformers
from safetensors.torch import load_file

from core_tf.serving.predictor import without_telemetry


class BertPeak(torch.nn.Module):
    """The run's head on Hugging Face's BERT."""

    def __init__(self, encoder: str, run: Path) -> None:
        super().__init__()
        self.bert = transformers.BertModel.from_pretrained(
            encoder, add_pooling_layer=False, attn_implementation="eager"
        )
        weights = load_file(run / "best.safetensors")
        self.kernel, self.bias = weights["head/classifier/kernel"].clone(), weights["head/classifier/bias"].clone()

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        states = self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        positions = attention_mask.cumsum(dim=1)
        is_text = ((positions > 1) & (positions < positions[:, -1:]))[:, :, None].float()
        own = states @ self.kernel
        weights = (own - 1e9 * (1 - is_text)).softmax(dim=1) * is_text
        return ((own * weights).sum(dim=1) + self.bias).sigmoid()


def main(encoder: str, run: str, output: str) -> None:
    without_telemetry()
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    model, names = BertPeak(encoder, Path(run)).eval(), ["input_ids", "attention_mask"]
    example = torch.ones(2, 8, dtype=torch.int32), torch.tensor([[1] * 8, [1] * 5 + [0] * 3], dtype=torch.int32)
    axes = dict.fromkeys(names, {0: "batch", 1: "length"})
    torch.onnx.export(model, example, output, input_names=names, dynamic_axes=axes, opset_version=17, dynamo=False)

    config = model.bert.config
    fused = optimize_model(output, "bert", config.num_attention_heads, config.hidden_size)
    counts, layers = fused.get_fused_operator_statistics(), config.num_hidden_layers
    if (counts["Attention"], counts["BiasGelu"]) != (layers, layers) or counts["SkipLayerNormalization"] < 2 * layers:
        sys.exit(f"The optimiser fused only {counts}, so the peer would be too slow.")
    fused.save_model_to_file(output)
    untyped = {"DefaultTensorType": onnx.TensorProto.FLOAT}  # ONNX cannot infer the type of a fused node's output.
    quantize_dynamic(output, output, per_channel=True, reduce_range=True, extra_options=untyped)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder).backend_tokenizer
    tokenizer.save(str(Path(output).with_name("tokenizer.json")))


if __name__ == "__main__":
    main(*sys.argv[1:])
