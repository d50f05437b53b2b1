"""The flags of `tune`."""

from __future__ import annotations

from dataclasses import dataclass

from core_tf.errors import UserError
from core_tf.options import Options, option


@dataclass(frozen=True)
class ThresholdOptions(Options):
    """Fitting"""

    objective: str | None = option(
        None,
        "What to maximise; micro_f1 unless --target_precision is given.",
        choices=("micro_f1", "macro_f1", "precision"),
    )
    target_precision: float | None = option(None, "Find the most labels at this precision.", above=0, at_most=1)
    per_label: bool = option(False, "Fit a threshold for each label, instead of one for all.")
    shrinkage: float = option(
        20.0, "A label with this many validation rows goes halfway from the shared threshold to its own.", at_least=0
    )
    min_labels: int | None = option(None, "Give each text at least this many labels; fitted unless given.", at_least=0)
    precision_confidence: float | None = option(
        None, "Hold --target_precision on new rows with this confidence, such as 0.9, by a margin.", above=0, below=1
    )
    sure_accuracy: float | None = option(
        None, "Mark rows as sure, so that this share of them has exactly the right labels.", above=0, below=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.objective and (self.objective == "precision") != (self.target_precision is not None):
            raise UserError("--objective=precision and --target_precision go together. Give both or neither.")
        if self.precision_confidence and not 0 < (self.target_precision or 0) < 1:
            raise UserError("--precision_confidence needs a --target_precision below 1. Give one, or leave it out.")
