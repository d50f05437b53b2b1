"""Fits the rule that calls a row sure: its whole set of labels is right at least as often as was promised."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from core_tf.answers.decision import SureRule, row_confidence
from core_tf.answers.promises import CONFIDENCE, fewest_answers, share_interval, widest_promise
from core_tf.errors import UserError
from core_tf.evaluation.pairs import Pairs

_OTHER_TARGETS = (0.7, 0.8, 0.9, 0.95, 0.99)
_MOST_STEPS = 100  # Of a search. Finer steps would end it at the first unlucky row.
_GROWTHS = np.unique(np.geomspace(1.1, 100, 60).round(1))


class Coverage(NamedTuple):
    """Ever wider rules on some rows. Each calls a row sure from its own confidence on."""

    cuts: np.ndarray
    sure: np.ndarray  # The rows that each rule calls sure.
    right: np.ndarray  # Those of them that have exactly the right labels.

    @classmethod
    def of(cls, confidence: np.ndarray, is_right: np.ndarray) -> Coverage:
        order = np.argsort(-confidence, kind="stable")
        falling = np.append(confidence[order], 0.99 * confidence.min(initial=1))  # No row vouches for less.
        steps = np.linspace(1, len(order), min(len(order), _MOST_STEPS)).round().astype(int)
        sure = np.unique(np.searchsorted(-falling[:-1], -falling[steps - 1], side="right"))  # Ties stay together.
        return cls((falling[sure - 1] + falling[sure]) / 2, sure, is_right[order].cumsum()[sure - 1])

    @property
    def rows(self) -> int:
        return int(self.sure.max(initial=0))

    def widest(self, target: float, growth: float = 1) -> int | None:
        """Finds the rule to promise `target` with, as if there were `growth` times as many rows like these."""
        sure, right = self.sure * growth, self.right * growth
        return widest_promise(right, sure, round(self.rows * growth), target, CONFIDENCE) if self.rows else None

    def table(self, asked: float) -> list[dict[str, Any]]:
        """Says for several targets what share of the rows would be sure, and how many of those were right."""
        places = {target: self.widest(target) for target in sorted({asked, *_OTHER_TARGETS})}
        return [
            {"target": target, "coverage": 0.0, "accuracy": None}
            if place is None
            else {"target": target, **_shares(self.right[place], self.sure[place], self.rows)}
            for target, place in places.items()
        ]


class WholeRows(NamedTuple):
    """A model's answers for fully judged rows, graded as wholes. Of a partly judged row that cannot be done."""

    scores: np.ndarray
    predicted: np.ndarray
    is_right: np.ndarray  # `[rows]`: the row got exactly its labels.
    is_sure: np.ndarray | None = None  # `[rows]`, if the answers came with such marks.

    @classmethod
    def of(
        cls,
        pairs: Pairs,
        predicted: np.ndarray,
        lacking: np.ndarray,
        usable: np.ndarray | bool = True,
        sure: np.ndarray | None = None,
    ) -> WholeRows:
        """`lacking` counts each row's true labels that the model does not know."""
        is_right = (pairs.given(predicted) == pairs.truth).all(axis=1) & (lacking == 0)
        kept = (pairs.targets.row_sizes() == pairs.label_count) & usable
        return cls(
            pairs.scores[kept, : pairs.scored], predicted[kept], is_right[kept], None if sure is None else sure[kept]
        )

    def coverage(self, rule: SureRule | None) -> Coverage:
        """Ranks the rows as that rule does."""
        return Coverage.of((rule or SureRule(0)).confidence(self.scores, self.predicted), self.is_right)

    def figures(self, rule: SureRule | None = None) -> dict[str, Any]:
        """Says what share of the rows is sure, by that rule or else by their own marks, and what share is right."""
        sure = rule(self.scores, self.predicted) if rule else self.is_sure
        assert sure is not None
        right, count, rows = int((sure & self.is_right).sum()), int(sure.sum()), len(sure)
        return {"rows": rows, **_shares(right, count, rows), "accuracy_interval": list(share_interval(right, count))}


def fit_sure_rule(rows: WholeRows, target: float) -> SureRule:
    """Finds the widest rule that holds `target`, or says why the rows cannot promise that."""
    is_empty = ~rows.predicted.any(axis=1)
    expected = row_confidence(rows.scores, rows.predicted)[is_empty].sum()
    empty_trust = min(float((rows.is_right[is_empty].sum() + 1) / (expected + 2)), 1.0)
    coverage = rows.coverage(SureRule(0, empty_trust))
    if (place := coverage.widest(target)) is not None:
        return SureRule(float(coverage.cuts[place]), empty_trust)
    problem = f"{coverage.rows:,} rows cannot promise --sure_accuracy={target:g} with {CONFIDENCE:.0%} confidence"
    least = fewest_answers(target, CONFIDENCE)
    growth = next((growth for growth in _GROWTHS if coverage.widest(target, growth) is not None), None)
    if growth:
        cause = f"If further rows are like these, it takes about {max(round(coverage.rows * growth), least):,} rows"
    elif coverage.rows < least:
        cause = f"It takes at least {least:,} rows, even if every answer is right"
    else:
        cause = "Even the surest answers are not right that often, so more rows to tune on would hardly help"
    met = [f"{line['target']:g} on {line['coverage']:.0%}" for line in coverage.table(target) if line["coverage"]]
    lower = f"lower the target: they can promise {', '.join(met)} of the rows" if met else "lower the target"
    raise UserError(
        f"{problem}. {cause}. Give fully judged rows that the model never trained on with --data, or {lower}."
    )


def _shares(right: int, sure: int, rows: int) -> dict[str, Any]:
    return {"coverage": float(sure / max(rows, 1)), "accuracy": float(right / sure) if sure else None}
