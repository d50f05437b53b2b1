"""Which rows a person should look at next, and which labels to suggest for them."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from core_tf.answers.decision import Prediction
from core_tf.answers.scored import predict_all
from core_tf.data.dates import parse_date
from core_tf.data.examples import Example, count_unjudged, with_names
from core_tf.data.labels.label_set import count_labels, listed
from core_tf.data.labels.targets import Targets
from core_tf.data.splitting.splits import new_texts, text_key, text_keys
from core_tf.data.streaming import chunks
from core_tf.errors import UserError
from core_tf.evaluation.metrics import micro_f1
from core_tf.evaluation.pairs import Pairs
from core_tf.inference.run_predictor import RunPredictor
from core_tf.models import MODELS
from core_tf.review import row_ranking
from core_tf.runs.folder import RunFolder

log = logging.getLogger(__name__)
_WEAK_MICRO_F1 = 0.5


class Suggestion(NamedTuple):
    example: Example  # With its labels as given.
    labels: tuple[str, ...]
    applied: tuple[str, ...] = ()  # For an untagged row: what the model is sure of, beside the `labels`.


def rows_to_review(
    predictor: RunPredictor,
    labelled: Sequence[Example],
    every: Iterator[Example],
    count: int,
    only: str | None,
    unused_are_unjudged: bool = False,
) -> list[Suggestion]:
    """Chooses up to `count` rows, most useful first. Tagged and untagged rows take turns, by their share of all.

    `labelled` holds the file's rows that may have labels, and `every` streams all its rows, without labels.
    """
    tagged = _distinct([example for example in labelled if example.text and _is_tagged(example)])
    mapped, known = predictor.run.labels.applied_to(tagged), set(predictor.labels)
    if tagged and not (used := {*count_labels(mapped), *count_unjudged(mapped)}) & known:
        log.warning("The file holds none of the model's labels, so every row counts as untagged.")
        tagged = []
    if tagged and unused_are_unjudged:
        tagged = with_names(tagged, unjudged=[label for label in predictor.labels if label not in used])
    untagged = _still_to_tag(every, tagged, predictor.run) if only != "tagged" else iter(())
    tagged = tagged if only != "untagged" else []
    queues = [
        (likely_mistakes(predictor, tagged, count) if tagged else [], len(tagged)),
        worth_tagging(predictor, untagged, count),
    ]
    predictor.warn_of_cut_texts()
    turns = [((rank + 0.5) / size, row) for queue, size in queues for rank, row in enumerate(queue)]
    if not (chosen := [row for _, row in sorted(turns, key=lambda turn: turn[0])[:count]]):
        raise UserError(f"No {only + ' ' if only else ''}row is left to review. Give --data with other rows.")
    to_check = sum(_is_tagged(row.example) for row in chosen)
    log.info(
        "Chose %d of %d tagged rows to check, and %d of %d untagged rows to tag.",
        *(to_check, len(tagged), len(chosen) - to_check, queues[1][1]),
    )
    return chosen


def worth_tagging(predictor: RunPredictor, examples: Iterator[Example], count: int) -> tuple[list[Suggestion], int]:
    """Chooses the untagged rows that would teach most, and counts all. Only the most uncertain stay in memory."""
    pool: list[Example] = []
    answers: list[Prediction] = []
    total, reading = 0, predictor.model.reading
    for chunk in chunks(examples):
        pool, total = pool + chunk, total + len(chunk)
        both = Prediction.stack([*answers, predictor.predict([row.text for row in chunk])])
        order = np.argsort(-(both.scores * (1 - both.scores)).sum(axis=1), kind="stable")
        kept = order[: max(row_ranking.MOST_TEXTS, count)]
        pool, answers = [pool[row] for row in kept], [both.rows(kept)]
    chosen = []
    for row in row_ranking.most_informative([row.text for row in pool], answers[0], count) if pool else ():
        example = pool[row]._replace(date=parse_date(pool[row].date or "", reading.date_format, reading.day_first))
        (answer,) = answers[0].rows(slice(row, row + 1)).records(predictor.labels)
        chosen.append(Suggestion(example, *(tuple(answer[key]) for key in ("suggested", "labels") if key in answer)))
    return chosen, total


def likely_mistakes(predictor: RunPredictor, examples: Sequence[Example], count: int) -> list[Suggestion]:
    """Chooses the tagged rows whose labels are least likely, or that likely have an unjudged one; one for each text."""
    label_map = predictor.run.manifest.label_map
    dropped = {old for old, new in label_map.items() if new is None}
    mapped, structure = predictor.run.labels.applied_to(examples), predictor.run.labels.structure
    if unknown := count_labels(mapped).keys() - set(predictor.labels):
        log.warning("The model does not know %s, so only the file's other rows judge them.", listed(unknown))
    labels = [*predictor.labels, *sorted(unknown)]
    pairs, logits = _unbiased_logits(predictor, examples, Targets.of(mapped, labels))
    suggested = Prediction(logits, row_ranking.corrected(logits, pairs.truth, pairs.judged), pairs.labels)
    chosen: dict[int, Suggestion] = {}
    for row in np.argsort(-row_ranking.suspicion(logits, pairs.truth), kind="stable"):
        example = examples[row]
        names = (
            *structure.possible_part(labels[label] for label in suggested.chosen(row)),
            *(name for name in example.labels if name in dropped),
        )
        chosen.setdefault(text_key(example.text), Suggestion(example, names))
        if len(chosen) == count:
            break
    return list(chosen.values())


def _unbiased_logits(
    predictor: RunPredictor, examples: Sequence[Example], targets: Targets
) -> tuple[Pairs, np.ndarray]:
    """Scores rows without their own labels. The network has a say only on the pairs that it did not train on."""
    trained = predictor.run.trained_rows()
    if not trained.is_complete:
        log.info("This run, or one behind it, kept no record of its training rows, so all rows count as trained on.")
    seen = trained.among(examples) | (not trained.is_complete)
    pairs = _network_pairs(predictor, examples, targets, asked=~seen | (targets.row_sizes() < targets.label_count))
    given, judged, is_known = pairs.truth, pairs.judged, pairs.labels < len(predictor.labels)
    logits, is_alone = row_ranking.leave_one_out_logits([example.text for example in examples], pairs)
    if seen.any():
        agreement = micro_f1(given[seen], (logits[seen] > 0) & judged[seen])
        is_weak = agreement < _WEAK_MICRO_F1
        log.log(
            logging.WARNING if is_weak else logging.INFO,
            "The model trained on %d of the tagged rows, so a linear model of the other rows judges each of those. "
            "Its micro-F1 on them is %.2f%s.",
            *(seen.sum(), agreement, ", so expect many false alarms" * is_weak),
        )
        logits[seen[:, None] & is_alone & is_known] = 0  # No other row can speak for that label, or against it.
    scores = pairs.scores
    if pairs.scored < scores.shape[1]:  # A label that is off the shortlist is as unlikely as the last one on it.
        scores = np.maximum(scores, scores[:, : pairs.scored].min(axis=1, keepdims=True))
    # Either may miss an unjudged label: the file may have no row of it, and the run may have taken it for a no.
    either = np.maximum(row_ranking.as_logits(scores), np.where(pairs.by_label(given)[pairs.labels], logits, -np.inf))
    combined = row_ranking.combined_logits(scores[~seen], logits[~seen], given[~seen], (judged & is_known)[~seen])
    logits[~seen] = np.where(is_known[~seen], combined, logits[~seen])
    return pairs, np.where(pairs.is_padding, -np.inf, np.where(~judged & is_known, either, logits))


def _network_pairs(predictor: RunPredictor, examples: Sequence[Example], targets: Targets, asked: np.ndarray) -> Pairs:
    """Gives the pairs to judge, with the network's scores of the `asked` rows. A shortlist is asked about every row."""
    if MODELS[predictor.run.settings.model.model].shortlists:
        prediction = predict_all(predictor, examples)
        return Pairs.of(targets, prediction.scores, prediction.shortlist)
    scores = np.zeros((len(examples), targets.label_count))
    scores[asked, : len(predictor.labels)] = predict_all(predictor, list(compress(examples, asked))).scores
    return Pairs.of(targets, scores)


def _is_tagged(example: Example) -> bool:
    """Whether the row has a label, or is partly judged."""
    return bool(example.labels or example.unjudged)


def _still_to_tag(examples: Iterator[Example], tagged: Sequence[Example], run: RunFolder) -> Iterator[Example]:
    """Yields each text once, without those that are tagged or that the run has."""
    trained, seen, left_out = run.trained_rows(), {text_key(""), *text_keys(tagged).tolist()}, 0
    held_out = text_keys([*run.held_out("val"), *run.held_out("test")])
    for chunk in chunks(examples):
        new = [chunk[place] for place in new_texts(chunk, seen)]
        is_known = trained.among(new) | np.isin(text_keys(new), held_out)
        left_out += is_known.sum()
        yield from compress(new, ~is_known)
    if left_out:
        log.info("Left out %d untagged texts that the run trained on or held out.", left_out)


def _distinct(examples: Sequence[Example]) -> list[Example]:
    """Drops repeats, which would vouch for each other. Rows of one text with different labels all stay."""
    first: dict[object, Example] = {}
    for example in examples:
        first.setdefault((text_key(example.text), frozenset(example.labels), frozenset(example.unjudged)), example)
    return list(first.values())
