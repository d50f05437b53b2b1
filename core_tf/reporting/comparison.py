"""Two runs on the same rows: which is better, how surely, and on which labels."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from core_tf.answers.decision import Prediction
from core_tf.answers.scored import Scored, predict_all
from core_tf.data.labels.label_set import count_labels, listed
from core_tf.data.labels.targets import Targets
from core_tf.data.splitting.splits import text_keys
from core_tf.errors import UserError
from core_tf.evaluation.metrics import ENOUGH_ROWS, micro_f1, precision_recall_f1
from core_tf.evaluation.pairs import as_matrix
from core_tf.evaluation.significance import paired_bootstrap
from core_tf.inference.run_predictor import RunPredictor

log = logging.getLogger(__name__)
_MOVED_LABELS = 10


def compare(scored: Scored, own: RunPredictor, other: RunPredictor, are_held_out: bool) -> dict[str, Any]:
    """Compares `own`'s prediction with the other run's, and warns of whatever makes that unfair.

    `are_held_out` says that `own` chose the rows, and that its prediction did not see them. Those that the other run
    trained on are then left out. Rows that the user chose all count, and those that neither run saw are also
    compared alone.
    """
    examples, prediction, notes = scored.examples, scored.prediction, _differences_in_training(own, other)
    trained = other.run.trained_rows().among(examples)
    if not are_held_out:
        trained |= own.run.trained_rows().among(examples)
    elif trained.all():
        raise UserError(f"{other.run.path} trained on all of these rows. Give --data that neither run trained on.")
    elif trained.any():
        notes.append(f"The comparison leaves out {trained.sum():,} rows that the other run trained on.")
        examples, prediction, trained = list(compress(examples, ~trained)), prediction.rows(~trained), trained[~trained]

    other_names = _renamed(other.labels, own.labels, own.run.manifest.label_map)
    labels = list(dict.fromkeys([*own.labels, *filter(None, other_names), *count_labels(examples)]))
    if unshared := set(own.labels) ^ set(filter(None, other_names)):
        notes.append(f"Only one of the runs knows {listed(unshared)}. The other misses them wherever they are true.")
    known, other_prediction = Targets.of(examples, labels), predict_all(other, examples)
    other.warn_of_cut_texts()
    truth = sparse.csr_array(known.matrix) == 1
    first = known.judged_among(_in_columns(prediction, own.labels, labels))
    second = known.judged_among(_in_columns(other_prediction, other_names, labels))
    if note := other.row_uses.caveats(examples).get("fitted_rows_note"):
        notes.append(f"For the other run: {note}")

    texts = text_keys(examples)
    comparison = {"run": str(other.run.path), **_figures(truth, first, second, texts)}
    comparison["labels"] = moved_labels(truth, first, second, labels)
    if trained.any():
        note = f"One run or both trained on {trained.sum():,} of the {len(examples):,} rows, so comparing is unfair"
        if not trained.all():
            comparison["unseen"] = unseen = _figures(*(each[~trained] for each in (truth, first, second, texts)))
            note += f". On the other {unseen['rows']:,} the difference is {unseen['difference']:+.3f}"
        notes.append(f"{note}.")
        comparison["trained_rows"] = int(trained.sum())
    if 0 < (~trained).sum() < ENOUGH_ROWS:
        notes.append(f"Fewer than {ENOUGH_ROWS} rows are new to both runs, which is too few to trust an interval.")
    for note in notes:
        log.warning("%s", note)
    return {**comparison, "notes": notes}


def moved_labels(
    truth: sparse.csr_array, first: sparse.csr_array, second: sparse.csr_array, labels: Sequence[str]
) -> list[dict[str, Any]]:
    """Lists the labels whose number of mistakes differs most. By F1, the labels of one row would lead."""
    rows = truth.sum(axis=0)
    fewer_mistakes = (second != truth).sum(axis=0) - (first != truth).sum(axis=0)
    own_f1, other_f1 = (
        precision_recall_f1((truth * given).sum(axis=0), given.sum(axis=0), rows)[2] for given in (first, second)
    )
    order = np.lexsort((-np.abs(own_f1 - other_f1), -np.abs(fewer_mistakes)))[:_MOVED_LABELS]
    return [
        {
            "label": labels[index],
            "rows": int(rows[index]),
            "own_f1": float(own_f1[index]),
            "f1": float(other_f1[index]),
            "difference": float(own_f1[index] - other_f1[index]),
            "fewer_mistakes": int(fewer_mistakes[index]),
        }
        for index in order
        if fewer_mistakes[index] or own_f1[index] != other_f1[index]
    ]


def _figures(
    truth: sparse.csr_array, first: sparse.csr_array, second: sparse.csr_array, texts: np.ndarray
) -> dict[str, Any]:
    difference = paired_bootstrap(truth, [first], [second], texts)
    return {
        "rows": truth.shape[0],
        "own_micro_f1": micro_f1(truth, first),
        "micro_f1": micro_f1(truth, second),
        "difference": float(difference.mean),
        "interval": [float(difference.low), float(difference.high)],
    }


def _differences_in_training(own: RunPredictor, other: RunPredictor) -> list[str]:
    """Describes what the other run did differently, where that may count against it or for it."""
    notes = []
    if not other.run.trained_rows().is_complete:
        notes.append("The other run kept no record of its training rows, so any among these go unseen.")
    own_map = own.run.manifest.label_map
    if renamed := [old for old, new in other.run.manifest.label_map.items() if new and own_map.get(old) != new]:
        notes.append(f"The other run's label map renames {listed(renamed)}. It is scored by this run's names.")
    own_columns, other_columns = own.model.reading.text_columns, other.model.reading.text_columns
    if own_columns and other_columns and len(own_columns) != len(other_columns):
        notes.append(f"The other run read its texts from {listed(other_columns)}. Here it gets this run's texts.")
    return notes


def _renamed(names: Sequence[str], own: Sequence[str], label_map: Mapping[str, str | None]) -> list[str | None]:
    """Gives the other run's labels the names that this run's label map gave the rows. None is a dropped label."""
    return [name if name in own else label_map.get(name, name) for name in names]


def _in_columns(prediction: Prediction, names: Sequence[str | None], labels: Sequence[str]) -> sparse.csr_array:
    """Marks the labels that were given, `[rows, labels]`. Of the model's `names`, one may come twice, or be None."""
    column_of = {label: column for column, label in enumerate(labels)}
    columns = np.array([column_of[name] if name else -1 for name in names])[prediction.labels]
    return as_matrix(prediction.predicted & (columns >= 0), columns, len(labels))
