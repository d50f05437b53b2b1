"""The figures on the report page."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_curve

from core_tf.answers.calibration import reliability
from core_tf.answers.scored import Scored
from core_tf.evaluation.metrics import label_counts, precision_recall_f1
from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.ranking import average_precisions
from core_tf.inference.explanation import explain
from core_tf.inference.held_out import words_alone
from core_tf.inference.run_predictor import RunPredictor
from core_tf.reporting.pages import compact_json, render
from core_tf.reporting.summary import summarise
from core_tf.reporting.verdict import verdict
from core_tf.terminal import printable

_MISTAKES, _CONFUSIONS, _CURVE_POINTS = 12, 12, 200
_ROWS_SHOWN = 1000  # Of the table of labels, at a time. Its search and its sorting reach the others.
_BYTES_FOR_OTHER_ROWS = 3_500_000


class Series(NamedTuple):
    name: str
    points: list[tuple[float, float]]
    style: str = "dots"  # Also line and guide.


def report_page(predictor: RunPredictor, scored: Scored) -> str:
    """Renders the page for the model's answers on those rows."""
    run, labels, decision = predictor.run, predictor.labels, predictor.decision
    pairs, rows = scored.pairs, _label_rows(predictor, scored)
    plotted = pairs.given(np.ones((len(pairs), pairs.scored), bool))
    truth, scores = pairs.truth[plotted], pairs.scores[plotted]
    summary = summarise(scored, decision, run.manifest, words_alone(predictor, scored))
    months = summary.get("by_month", [])
    history = run.read_history() or [predictor.model.validation.to_json()]

    def curve(name: str, key: str) -> Series:
        return Series(name, [(record["step"], record[key]) for record in history if record[key] is not None])

    return render(
        "report.html",
        run_name=run.path.resolve().name,
        settings=run.manifest.settings,
        source=scored.source,
        is_out_of_fold=scored.is_out_of_fold,
        summary=summary,
        verdict=verdict(scored, run.manifest.label_counts),
        lifetimes=run.manifest.lifetimes,
        months=[each["month"] for each in months],
        by_month=[Series("micro-F1", [(place, each["micro_f1"]) for place, each in enumerate(months)])],
        label_count=len(labels),
        shown_labels=rows[:_ROWS_SHOWN],
        other_labels=_that_fit(rows[_ROWS_SHOWN:]),
        has_unjudged=_has_unjudged(predictor, scored),
        precision_recall=[
            Series("all labels", precision_recall_points(truth, scores, summary.get("shortlist_recall", 1)), "line"),
            Series("at the thresholds", [(summary["micro_recall"], summary["micro_precision"])]),
        ],
        calibration=[
            Series("this model", calibration_points(truth, scores)),
            Series("ideal", [(0, 0), (1, 1)], "guide"),
        ],
        accuracy_by_coverage=_accuracy_by_coverage(scored, summary.get("sure")),
        tree=_tree(predictor, scored),
        losses=[curve("training", "train_loss"), curve("validation", "val_loss")],
        validation_f1=[curve("validation", "val_micro_f1")],
        confusions=confusions(pairs, scored.given, labels),
        mistakes=_worst_mistakes(predictor, scored),
    )


def precision_recall_points(truth: np.ndarray, scores: np.ndarray, most_recall: float = 1) -> list[tuple[float, float]]:
    """Traces the curve. `most_recall` is the share of all true pairs that are among these."""
    if not truth.any():
        return []
    precision, recall, _ = precision_recall_curve(truth.ravel(), scores.ravel())
    kept = np.unique(np.searchsorted(-recall, -np.linspace(0, 1, _CURVE_POINTS), side="right") - 1)
    return list(zip((recall[kept] * most_recall).tolist(), precision[kept].tolist()))


def calibration_points(truth: np.ndarray, scores: np.ndarray) -> list[tuple[float, float]]:
    return [(score, share) for _, score, share in reliability(truth.ravel(), scores.ravel()).tolist()]


def _accuracy_by_coverage(scored: Scored, sure: dict[str, Any] | None) -> list[Series]:
    """Traces the share of rows that are exactly right, among ever more of the most confident ones."""
    coverage = scored.whole_rows().coverage(scored.model.decision.sure)
    points = zip((coverage.sure / max(coverage.rows, 1)).tolist(), (coverage.right / coverage.sure).tolist())
    marked = [Series("sure rows", [(sure["coverage"], sure["accuracy"])])] if sure and sure["coverage"] else []
    return [Series("most confident rows", list(points), "line"), *marked]


def _tree(predictor: RunPredictor, scored: Scored) -> list[dict[str, Any]]:
    """Nests the labels under their parents. Of a large tree it keeps the labels with the most training rows."""
    parents = predictor.model.constraints.parents[:_ROWS_SHOWN] if predictor.run.labels.structure.parents else ()
    hits, given, wanted = label_counts(scored.pairs, scored.given)
    f1 = precision_recall_f1(hits, given, wanted)[2]
    roots: list[dict[str, Any]] = []
    nodes: list[dict[str, Any]] = []
    for label, parent in enumerate(parents):  # A parent comes before its children.
        nodes.append({"name": predictor.labels[label], "rows": wanted[label], "f1": f1[label], "children": []})
        (roots if parent == label else nodes[parent]["children"]).append(nodes[label])
    return roots


def confusions(pairs: Pairs, given: np.ndarray, labels: Sequence[str]) -> list[tuple[str, str, int]]:
    """Counts pairs of a label that was missed and one that was wrongly given, on the same row."""
    missed, wrong = (pairs.as_matrix(marks).astype(int) for marks in (pairs.truth & ~given, given & ~pairs.truth))
    counts = (missed.T @ wrong).tocoo()
    commonest = np.lexsort((counts.col, counts.row, -counts.data))[:_CONFUSIONS]
    return [(labels[counts.row[each]], labels[counts.col[each]], int(counts.data[each])) for each in commonest]


def _has_unjudged(predictor: RunPredictor, scored: Scored) -> bool:
    return bool(predictor.run.manifest.unjudged_counts or scored.targets.row_sizes().min() < len(predictor.labels))


def _label_rows(predictor: RunPredictor, scored: Scored) -> list[list[Any]]:
    """Gives the cells of the table of labels. In a long table, the labels that these rows concern come first."""
    trained, (hits, given, wanted) = predictor.run.labels, label_counts(scored.pairs, scored.given)
    shares = predictor.decision.thresholds, *precision_recall_f1(hits, given, wanted), average_precisions(scored.pairs)
    columns = [list(trained.counts.values()), wanted.tolist(), given.tolist()]
    columns += [[round(share, 3) or 0 for share in np.asarray(column).tolist()] for column in shares]  # 0.0 is longer.
    if _has_unjudged(predictor, scored):
        columns.append([trained.unjudged_counts.get(name, 0) for name in predictor.labels])
        columns.append((len(scored.targets) - scored.targets.counts()[1]).tolist())
    rows = list(map(list, zip(predictor.labels, *columns)))
    return rows if len(rows) <= _ROWS_SHOWN else [rows[row] for row in np.argsort(wanted + given == 0, kind="stable")]


def _that_fit(rows: list[list[Any]]) -> list[list[Any]]:
    """Keeps the first rows that the page has room for."""
    sizes = np.cumsum([len(printable(compact_json(row)).encode()) + 1 for row in rows])
    return rows[: np.searchsorted(sizes, _BYTES_FOR_OTHER_ROWS)]


def _worst_mistakes(predictor: RunPredictor, scored: Scored) -> list[dict[str, Any]]:
    """Picks the surest wrong labels and the surest misses; by error alone, the misses would crowd the rest out.

    A mistake out of fold has no explanation: the fit that made it is gone, and the model has learnt that row.
    """
    examples, pairs, given = scored.examples, scored.pairs, scored.given
    truth, scores = pairs.truth, pairs.scores
    mistakes: dict[int, dict[str, Any]] = {}
    for quota, wrong in ((_MISTAKES // 2, given & ~truth), (_MISTAKES, truth & ~given)):
        errors = np.where(wrong, np.abs(truth - scores), -1)
        for row in np.argsort(-errors.max(axis=1), kind="stable"):
            place = errors[row].argmax()
            label = int(pairs.labels[row, place])
            if len(mistakes) == quota or not wrong[row, place]:
                break
            if row not in mistakes:
                mistakes[row] = {
                    "example": examples[row],
                    "was_missed": bool(truth[row, place]),
                    "given": [predictor.labels[index] for index in scored.prediction.chosen(row)],
                    "label": predictor.labels[label],
                    "score": float(scores[row, place]),
                    "explanation": None
                    if scored.is_out_of_fold
                    else explain(predictor.scorer, examples[row].text, [label], predictor.windows),
                }
    return list(mistakes.values())
