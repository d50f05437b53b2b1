"""The figures of a model on labelled rows, with their caveats."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from core_tf.answers.automation import automated_labels
from core_tf.answers.calibration import calibration_error
from core_tf.answers.decision import Decision
from core_tf.answers.scored import Scored
from core_tf.data.labels.label_set import count_labels, listed
from core_tf.data.labels.structure import Structure
from core_tf.evaluation.metrics import (
    ENOUGH_ROWS,
    frequent_labels,
    label_counts,
    precision_recall_f1,
)
from core_tf.evaluation.ranking import best_pairs, ranking_metrics, top_k_metrics

if TYPE_CHECKING:  # An export is graded without what a run folder needs.
    from core_tf.runs.folder import Manifest

log = logging.getLogger(__name__)
_MOST_NAMES = 20  # In one list.
_BANDS = (0, 1, 11, 101, 1001)  # The fewest training rows of the labels in each band of frequency.


def summarise(
    scored: Scored, decision: Decision, manifest: Manifest | None = None, words_alone: float | None = None
) -> dict[str, Any]:
    """Computes what `evaluate` prints, and warns of whatever makes those figures mislead."""
    examples, pairs, given, lacking = scored.examples, scored.pairs, scored.given, scored.lacking
    labels, known, metrics = scored.model.labels, set(scored.model.labels), scored.metrics()
    empty = float((~scored.prediction.likely().predicted.any(axis=1)).mean())
    threshold = decision.thresholds[0] if len(set(decision.thresholds)) == 1 else "per label"
    summary: dict[str, Any] = {
        "rows": len(examples),
        **metrics,
        **ranking_metrics(pairs),
        **top_k_metrics(pairs, lacking),
        "micro_f1_all_labels": metrics["micro_f1"],
        "micro_f1_interval": list(scored.micro_f1_interval()),
        "words_alone": words_alone,
        **(_automation(scored) if decision.suggests else {}),
        **({"by_month": months} if (months := _by_month(scored)) else {}),
        "calibration_error": calibration_error(pairs),
        **({"sure": scored.whole_rows().figures()} if decision.sure else {}),
        **(_by_structure(scored, manifest.structure) if manifest else {}),
        "baseline": _baseline(scored, manifest),
        **({"by_frequency": _by_frequency(scored, manifest.label_counts)} if manifest else {}),
        "threshold": "the model's own rule" if decision.by_decoder else threshold,
        "min_labels": decision.min_labels,
        "empty_predictions": empty,
        **scored.caveats,
    }
    if scored.is_first.sum() < ENOUGH_ROWS:
        note = f"With fewer than {ENOUGH_ROWS} different rows, the score is less sure than its interval says."
        log.info("%s", note)
        summary.update(micro_f1_interval_note=note)
    if pairs.scored < len(labels):
        summary["shortlist_recall"] = float(pairs.truth[:, : pairs.scored].sum() / max(pairs.truth.sum(), 1))
    true_rows, judged_rows = scored.targets.counts()
    occurs = true_rows > 0
    if occurs.any() and (absent := (~occurs & (judged_rows > 0)).sum()):
        among_present = float(precision_recall_f1(*label_counts(pairs, given))[2][occurs].mean())
        note = (
            f"{absent} of the model's {len(labels)} labels are on none of these rows, and count as 0 in the "
            f"paper's macro-F1. Over the other {occurs.sum()} it is {among_present:.3f}."
        )
        log.info("%s", note)
        summary.update(macro_f1_present_labels=among_present, macro_f1_note=note)
    for key in ("trained_rows_note", "fitted_rows_note"):
        if key in scored.caveats:
            log.warning("%s", scored.caveats[key])
    if scored.is_out_of_fold:
        note = "Each row is scored by a fit that left it out, and so had fewer rows to learn from."
        note += " It is decided by a rule that was fitted without it." * ("cross_fitted" in scored.caveats)
        if scored.model.calibration and scored.model.calibration.changes_scores:
            note += " These scores also fitted the calibration, which flatters its error."
        log.info("%s", note)
        summary.update(out_of_fold_note=note)
    if unjudged := {name: int(count) for name, count in zip(labels, len(examples) - judged_rows) if count}:
        note = f"{sum(unjudged.values()):,} pairs of a row and a label are unjudged, and count in no metric."
        log.info("%s", note)
        summary.update(unjudged_counts=_commonest(unjudged), unjudged_label_count=len(unjudged), unjudged_note=note)
    if empty > 0.2 + np.mean([not example.labels for example in examples]):
        log.warning("%.0f%% of the rows get no label. `core-tf tune` fits a threshold to the scores.", 100 * empty)
    unknown = {name: count for name, count in count_labels(examples).items() if name not in known}
    summary.update(unknown_label_count=len(unknown), unknown_pairs=int(lacking.sum()))
    if unknown:
        note = (
            f"The model does not know {len(unknown):,} of these rows' labels, which make {lacking.sum():,} of the "
            f"{lacking.sum() + pairs.truth.sum():,} true pairs. They count as missed in the micro averages and "
            "among the best five."
        )
        log.warning("%s In this data: %s.", note, listed(unknown))
        summary.update(unknown_labels=_commonest(unknown), unknown_labels_note=note)
    return summary


def _automation(scored: Scored) -> dict[str, Any]:
    model, figures = scored.model, scored.automation()
    if figures["precision_interval"][1] < figures["target_precision"]:
        log.warning("The applied labels fall short of their promise on these rows. Train again with them, and tune.")
    automated = [model.labels[label] for label in automated_labels(model.decision, model.constraints)]
    return {"automated_labels": automated, "automation": figures}


def _by_month(scored: Scored) -> list[dict[str, Any]]:
    """Scores the dated rows of each month. Suggested labels count as given."""
    months = np.array([(row.date or "")[:7] for row in scored.examples])
    truth, given = scored.pairs.truth, scored.likely().given
    by_row = np.stack([(truth & given).sum(axis=1), given.sum(axis=1), truth.sum(axis=1) + scored.lacking])
    return [
        {"month": month, "rows": int(own.sum()), "micro_f1": float(precision_recall_f1(*by_row[:, own].sum(axis=1))[2])}
        for month in sorted(set(months.tolist()) - {""})
        if (own := months == month).any()
    ]


def _commonest(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(Counter(counts).most_common(_MOST_NAMES))


def _by_frequency(scored: Scored, training_rows: Sequence[int]) -> list[dict[str, Any]]:
    """Scores the labels in bands, by their number of training rows. Each figure is over all of a band's pairs."""
    pairs, band_of = scored.pairs, np.digitize(training_rows, _BANDS) - 1
    in_best_five = pairs.by_label(best_pairs(pairs, 5) & pairs.truth)
    counts, bands = np.array([*label_counts(pairs, scored.given), in_best_five]), []
    for band in np.unique(band_of):
        hits, given, wanted, found = counts[:, band_of == band].sum(axis=1)
        figures = *precision_recall_f1(hits, given, wanted), found / max(wanted, 1)
        least = _BANDS[band]
        span = f"{least} or more" if least == _BANDS[-1] else f"{least} to {_BANDS[band + 1] - 1}" if least else "0"
        bands.append(
            {
                "training_rows": span,
                "labels": int((band_of == band).sum()),
                "true_pairs": int(wanted),
                **dict(zip(("precision", "recall", "f1", "recall_at_5"), map(float, figures))),
            }
        )
    return bands


def _by_structure(scored: Scored, structure: Structure) -> dict[str, Any]:
    """Scores each level of the tree, from the roots down, and the largest groups. Each is over all of its pairs."""
    counts, labels = np.array(label_counts(scored.pairs, scored.given)), scored.model.labels

    def figures(marks: np.ndarray) -> dict[str, Any]:
        totals = counts[:, marks].sum(axis=1)
        shares = dict(zip(("precision", "recall", "f1"), map(float, precision_recall_f1(*totals))))
        return {"labels": int(marks.sum()), "true_pairs": int(totals[2]), **shares}

    parts, levels = {}, scored.model.constraints.levels
    if structure.parents:
        parts["by_level"] = [{"level": level + 1, **figures(levels == level)} for level in range(levels.max() + 1)]
    if structure.groups:
        groups = np.array([structure.groups.get(label, "") for label in labels])
        parts["by_group"] = [
            {"group": group, "exactly_one": group in structure.required, **figures(groups == group)}
            for group in _commonest(Counter(structure.groups.values()))
        ]
    return parts


def _baseline(scored: Scored, manifest: Manifest | None) -> dict[str, Any]:
    """Scores giving every row the most frequent labels: those of training, or of these rows if it had none."""
    targets, labels = scored.targets, scored.model.labels
    true, judged = targets.counts()
    wanted = true.sum() + scored.lacking.sum()
    if manifest and any(manifest.label_counts):
        source, rows = "the training rows", manifest.data["train"]["rows"]
        judged_rows = [max(rows - manifest.unjudged_counts.get(name, 0), 1) for name in manifest.labels]
        chosen = frequent_labels(np.multiply(manifest.label_counts, rows) / judged_rows, rows)
    else:
        source, chosen = "these rows", frequent_labels(true / np.maximum(judged, 1) * len(targets), len(targets))
    return {
        "method": f"every row gets the most frequent labels of {source}",
        "labels": [labels[index] for index in chosen[:_MOST_NAMES]],
        "label_count": len(chosen),
        "micro_f1": float(precision_recall_f1(true[chosen].sum(), judged[chosen].sum(), wanted)[2]),
    }
