"""`--only_labels` and `--without_labels`: which labels one call may give."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence

import numpy as np

from core_tf.answers.constraints import Constraints
from core_tf.errors import UserError

Names = Iterable[str]


def allowed_labels(
    labels: Sequence[str], constraints: Constraints, only: Names | None, without: Names | None
) -> np.ndarray | None:
    """Marks the labels that may be given, or gives None if all may. Leaving out a parent leaves out its descendants."""
    if only is None and without is None:
        return None
    allowed = np.ones(len(labels), bool) if only is None else _marked(only, labels, "only_labels")
    barred = _marked(() if without is None else without, labels, "without_labels")
    allowed &= ~(barred[constraints.lineages].any(axis=1) if constraints else barred)
    if not allowed.any():
        raise UserError("only_labels and without_labels leave no label to give. Allow at least one.")
    return allowed


def _marked(names: Names, labels: Sequence[str], argument: str) -> np.ndarray:
    if isinstance(names, (str, bytes, dict)) or not isinstance(names, Iterable):
        raise UserError(f"{argument} must be a list of the labels' names.")
    places, marks = {label: index for index, label in enumerate(labels)}, np.zeros(len(labels), bool)
    for name in map(str, names):
        if name not in places:
            similar = difflib.get_close_matches(name[:100], labels, n=3) or labels[:3]
            raise UserError(
                f"{argument} names {name!r:.100}, which is not one of the model's {len(labels):,} labels. It has, "
                f"for example, {', '.join(map(repr, similar))}."
            )
        marks[places[name]] = True
    return marks
