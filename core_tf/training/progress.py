"""How far a run has come."""

from __future__ import annotations

from dataclasses import dataclass, field

from core_tf.training.selection import selection_score

_FIRST_LOSS_SCALE = 2.0**12


@dataclass
class Progress:
    """All that a resumed run needs beside the weights and the moments."""

    step: int = 0
    history: list[dict[str, float]] = field(default_factory=list)  # One record for each validation.
    loss_sum: float = 0.0  # Since the last validation.
    loss_scale: float = _FIRST_LOSS_SCALE  # Used in float16 only.

    @property
    def validated_step(self) -> int:
        return int(self.history[-1]["step"]) if self.history else 0

    @property
    def validations_since_best(self) -> int:
        scores = [selection_score(record) for record in self.history]
        return len(scores) - 1 - scores.index(max(scores)) if scores else 0

    def is_finished(self, total_steps: int, patience: int) -> bool:
        return 0 < patience <= self.validations_since_best or self.validated_step >= total_steps
