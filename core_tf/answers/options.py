"""The flags of `tune`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from core_tf.errors import UserError
from core_tf.options import Options, option

_GOAL = ("objective", "target_precision", "min_labels")


@dataclass(frozen=True)
class ThresholdOptions(Options):
    """Fitting"""

    objective: str | None = option(
        None,
        "What to maximise; micro_f1 unless --target_precision is given.",
        choices=("micro_f1", "macro_f1", "precision"),
    )
    target_precision: float | None = option(
        None, "Apply only labels that hold this precision on new rows, and suggest the others.", above=0, at_most=1
    )
    per_label: bool = option(False, "Fit a threshold for each label, instead of one for all.")
    shrinkage: float = option(
        20.0, "A label with this many validation rows goes halfway from the shared threshold to its own.", at_least=0
    )
    min_labels: int | None = option(None, "Give each text at least this many labels; fitted unless given.", at_least=0)
    sure_accuracy: float | None = option(
        None, "Mark rows as sure, so that this share has exactly the right labels; 0 ends that.", at_least=0, below=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.objective and (self.objective == "precision") != (self.target_precision is not None):
            raise UserError("--objective=precision and --target_precision go together. Give both or neither.")

    @property
    def promises(self) -> bool:
        return bool(self.target_precision or self.sure_accuracy)

    def changed(self, given: Mapping[str, Any]) -> ThresholdOptions:
        """Keeps what `given` does not change. A new objective or target replaces all of the earlier one."""
        is_new_goal = "objective" in given or "target_precision" in given
        kept = {name: value for name, value in dataclasses.asdict(self).items() if not (is_new_goal and name in _GOAL)}
        options = ThresholdOptions.from_values({**kept, **given})
        return dataclasses.replace(options, sure_accuracy=options.sure_accuracy or None)
