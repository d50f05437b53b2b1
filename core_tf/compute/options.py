"""The flags that say how the hardware is used."""

from __future__ import annotations

from dataclasses import dataclass

from core_tf.options import Options, option


@dataclass(frozen=True)
class ComputeOptions(Options):
    """Hardware"""

    precision: str = option(
        "float32",
        "float16 suits a V100; auto takes the fastest that the hardware has.",
        choices=("float32", "float16", "bfloat16", "auto"),
    )
    xla: bool | None = option(None, "Whether to compile with XLA; else a GPU compiles any training that repays it.")
    micro_batch_tokens: int | None = option(
        None, "Tokens that a device takes at once; else 1024 on a CPU, and on a GPU as many as fit.", at_least=1
    )
