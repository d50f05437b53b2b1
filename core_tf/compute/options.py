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
    xla: bool = option(False, "Compile with XLA, once for each multiple of 32 tokens.")
    micro_batch_tokens: int | None = option(
        None, "Tokens that a device takes at once; larger batches accumulate. 1024 on a CPU, 4096 on a GPU.", at_least=1
    )
