"""What the benchmark times."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from core_tf.errors import UserError
from core_tf.options import REQUIRED, Options, option


class Workload(NamedTuple):
    encoder: str
    batch_size: int
    train_batches: int
    predict_batches: int
    served_abstracts: int


WORKLOADS = {
    "minilm": Workload("sentence-transformers/all-MiniLM-L6-v2", 16, 2, 6, 128),
    "bert_base": Workload("google-bert/bert-base-uncased", 8, 1, 3, 24),
    "tiny": Workload("google/bert_uncased_L-2_H-128_A-2", 4, 1, 2, 8),  # To try the benchmark itself.
}
PARTS = ("pytorch", "serving", "verbs")


@dataclass(frozen=True)
class BenchFlags(Options):
    """Benchmark"""

    peer_python: Path = option(REQUIRED, "The Python of an environment with experiments/bench/requirements.txt.")
    data: Path | None = option(None, "A file of texts; AAPD's test split is downloaded if not given.")
    comments: Path | None = option(None, "A file of short texts; else the first 3 to 25 words of those of --data.")
    json: Path | None = option(None, "A file for the figures.")
    repeats: int = option(3, "Timed turns for each side; beside PyTorch, the least.", at_least=1)
    encoders: tuple[str, ...] = option(
        ("minilm", "bert_base"), "CORE's encoders. The first is also the recipe's, and is served."
    )
    parts: tuple[str, ...] = option(PARTS, "Which comparisons to make.")
    cases: tuple[str, ...] = option(
        ("short-200-50", "long-200-50", "short-50000-5000", "long-50000-50"), "For the verbs: texts, rows and labels."
    )
    train_flags: tuple[str, ...] = option(
        ("--recipe=tiny", "--max_steps=20"), "For the verbs: the run to time them on."
    )
    bfloat16: bool | None = option(None, "Whether to time bfloat16 too; else where the hardware has it.")
    compile: bool = option(True, "Try torch.compile, which needs a C++ compiler.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, choices in (("encoders", WORKLOADS), ("parts", PARTS)):
            if not getattr(self, name) or not set(getattr(self, name)) <= set(choices):
                raise UserError(f"--{name} must name some of {', '.join(choices)}.")
