"""Prepares the rows as read for training, and says what was done to them."""

from __future__ import annotations

import dataclasses
import logging
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from core_tf import limits
from core_tf.data.examples import Example, with_names
from core_tf.data.labels.declared import Declared, LabelList, read_label_list
from core_tf.data.labels.evident import with_evident
from core_tf.data.labels.inheritance import inherited_labels, new_renames
from core_tf.data.labels.label_set import (
    LabelSet,
    count_labels,
    followed,
    listed,
    relabel,
    similar_names,
    usual_spellings,
)
from core_tf.data.labels.structure import Structure
from core_tf.data.labels.texts import label_words
from core_tf.data.reading.blank_rows import are_few
from core_tf.data.reading.options import ReadOptions, Schema
from core_tf.data.reading.plausibility import show_row
from core_tf.data.reading.reader import read_examples, stream_texts
from core_tf.data.reading.training_files import absent_beyond_chance, read_training_files
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.splits import text_key
from core_tf.errors import UserError
from core_tf.files import read_json

log = logging.getLogger(__name__)
_LEAST_UNTAGGED = 30


@dataclass(frozen=True)
class Dataset:
    """The rows that `train` was given, under their final labels. None is held out yet."""

    rows: Sequence[Example]
    val: Sequence[Example] = ()  # The rows of `--val`.
    labels: LabelSet = LabelSet()  # Counted on all of `rows`, to which its map and its structure are applied already.
    reading: Schema = Schema()  # For reading later files in the same way.
    untagged: Sequence[Example] = ()  # The texts of `--untagged_data`, as rows without labels.
    test: Sequence[Example] = ()  # A teacher's test rows.


def prepare_files(
    train: Sequence[Path],
    val: Path | None,
    reading: ReadOptions,
    options: PrepareOptions,
    earlier: LabelSet = Dataset.labels,
    remembered: Schema | None = None,
) -> Dataset:
    """Reads the training files, then the validation file in the same way as the first, and prepares their rows.

    `remembered` is how a resumed run read them.
    """
    vocabulary = read_label_list(options.labels, reading.encoding) if options.labels else LabelList()
    label_map = read_label_map(options.label_map, earlier)
    examples, schema = read_training_files(
        *(train, reading, options.group_column),
        unjudged=options.unjudged,
        untagged=options.untagged,
        declared={*vocabulary.spellings(), *earlier.counts},
        label_map=label_map,
        remembered=remembered,
    )
    val_rows = read_examples(val, reading, schema, options.untagged) if val else None
    data = prepare(examples, val_rows, options, schema, earlier, vocabulary)
    if not options.untagged_data:
        return data
    return dataclasses.replace(data, untagged=read_untagged(options.untagged_data, reading, schema))


def read_untagged(path: Path, reading: ReadOptions, remembered: Schema) -> list[Example]:
    rows = [Example(0, row.text) for row in stream_texts(path, reading, remembered) if row.text]
    if len(rows) < _LEAST_UNTAGGED:
        raise UserError(f"--untagged_data has {len(rows)} texts. Give {_LEAST_UNTAGGED} or more, or leave it out.")
    return rows


def prepare(
    train: Sequence[Example],
    val: Sequence[Example] | None,
    options: PrepareOptions,
    reading: Schema = Dataset.reading,
    earlier: LabelSet = Dataset.labels,
    vocabulary: LabelList | None = None,
) -> Dataset:
    """Maps, declares and drops labels, and warns of what looks wrong in the rows.

    `earlier` holds the labels of `--init_from`. `vocabulary` is what `--labels` says, if that was read already.
    """
    if train and options.untagged_data:
        raise UserError("--untagged_data serves a student, or a model from names alone. Leave out it or --train.")
    if shown := next((example for example in train if example.labels), None):
        log.info("A row as understood: %s", show_row(shown))
    if options.labels and not vocabulary:
        vocabulary = read_label_list(options.labels, reading.encoding)
    train = train if options.as_written else _with_texts(train, reading)
    declared = (vocabulary or LabelList()).declared({*count_labels(train), *earlier.counts})
    labels = _final_labels(train, options, earlier, declared)
    train = handle_untagged(relabel(train, labels.label_map), options, "training")
    named = labels if options.as_written else labels.counted_on(train)
    checked = handle_untagged(named.renamed(val or ()), options, "validation")
    structure = labels.structure
    if not options.as_written:
        may_group = earlier.structure.is_evident or not earlier.counts  # Else the earlier run's rows had more.
        structure = with_evident(structure, [*train, *checked], named.names, may_group)
        _report_evident(labels.structure, structure)
    train = structure.settled(train, "training")
    _warn_of_contradictions(train)
    labels = dataclasses.replace(labels, structure=structure.with_required_groups(train)).counted_on(train)
    if val is None:
        return Dataset(train, (), labels, reading)

    val = structure.settled(checked, "validation")
    if not any(example.labels for example in val):
        raise UserError(
            "No validation row has a label, so no model could be told from another. Give --val rows that have "
            "labels, or leave it out to hold out some training rows."
        )
    counts = count_labels(train)
    unused = dict.fromkeys(counts.keys() - count_labels(val).keys() if options.unjudged != "never" else (), len(train))
    if unjudged := sorted(unused if options.unjudged else absent_beyond_chance(counts, unused, len(val))):
        log.info("The validation file never uses %s, which thus count as unjudged there.", listed(unjudged))
        val = with_names(val, unjudged=unjudged)
    return Dataset(train, val, labels, reading)


def _with_texts(examples: Sequence[Example], reading: Schema) -> Sequence[Example]:
    """Leaves out the rows that have no text, which could teach only to guess. Many suggest a wrong column."""
    kept = [example for example in examples if example.text]
    if not (empty := len(examples) - len(kept)):
        return examples
    if not kept or ("text_columns" in reading.guessed and not are_few(empty, len(examples))):
        raise UserError(
            f"{empty:,} of the {len(examples):,} rows have an empty text. Name all the columns that hold it with "
            f"--text_columns, or give --text_columns={shlex.quote(','.join(reading.text_columns))} to leave them out."
        )
    log.info("Left out %d rows that have an empty text.", empty)
    return kept


def _report_evident(declared: Structure, found: Structure) -> None:
    if count := len(found.parents) - len(declared.parents):
        log.info("The names are paths, so %d labels get a parent. --as_written keeps them flat.", count)
    if found.is_evident:
        each = "path" if found.parents else "label"
        log.info("Every row has exactly one %s, and so will every answer. --as_written allows any number.", each)


def _final_labels(train: Sequence[Example], options: PrepareOptions, earlier: LabelSet, file: Declared) -> LabelSet:
    """Decides which labels there are, under which names, and in what structure."""
    label_map = read_label_map(options.label_map, earlier)
    if options.label_map:
        present = {*count_labels(train), *earlier.counts}
        log.info("The label map changes %d labels.", len(label_map.keys() & present))
        if absent := label_map.keys() - present - earlier.label_map.keys():
            log.warning("The label map names labels that the data does not have: %s.", listed(absent))
    if not options.as_written:
        settled = dict.fromkeys([*earlier.counts, *file.descriptions, *label_map, *filter(None, label_map.values())])
        if spellings := usual_spellings(count_labels(train), settled):
            pairs = [f"{old} with {new}" for old, new in spellings.items()]
            log.info(
                "Joined other spellings of a label: %s. --as_written or a --label_map keeps them apart.", listed(pairs)
            )
        label_map |= {old: label_map.get(new, new) for old, new in spellings.items()}
    read, rows, inherited = file.descriptions, relabel(train, label_map), inherited_labels(earlier, label_map)
    declared = {new: read.get(new) or words for old, words in read.items() if (new := label_map.get(old, old))}
    structure = earlier.structure.renamed(new_renames(earlier, label_map))
    if file.structure:
        structure = structure.overridden(file.structure.renamed(label_map), declared)
    structure.check({*count_labels(rows), *declared, *inherited})
    counts = count_labels(structure.completed(rows))
    if options.labels:
        _report_declared(options.labels, declared, {**inherited, **counts})
    named = {*declared, *inherited, *structure.parents.values()}
    if rare := {label for label, count in counts.items() if count < options.min_label_count} - named:
        log.info("Dropped %d labels on fewer than %d rows: %s.", len(rare), options.min_label_count, listed(rare))
        label_map = {**dict.fromkeys(rare), **{old: None if new in rare else new for old, new in label_map.items()}}
    _check_label_count(len(counts) - len(rare) if train else len(declared))
    _check_label_count(len({*counts, *named} - rare))
    if similar := similar_names([label for label in {**counts, **declared, **inherited} if label not in rare]):
        groups = "; ".join(" ~ ".join(map(repr, group)) for group in similar[:5])
        log.warning("Some labels have nearly equal names: %s. If they mean the same, give --label_map.", groups)
    return LabelSet(descriptions=declared, label_map=label_map, structure=structure, inherited=inherited)


def read_label_map(path: Path | None, earlier: LabelSet) -> dict[str, str | None]:
    """Gives each old name its final one. What the run of `--init_from` renamed stays renamed."""
    mapping = read_json(path) if path else {}
    if not isinstance(mapping, dict) or not all(new is None or isinstance(new, str) for new in mapping.values()):
        raise UserError(f'{path} must be a JSON object such as {{"Billing": "billing", "spam": null}}.')
    renamed = {old: new for old, new in earlier.label_map.items() if new and old not in earlier.counts}
    # A name that the new map leads to is a label again.
    kept = {old: new for old, new in renamed.items() if old not in mapping.values()}
    return followed({**kept, **{old: new or None for old, new in mapping.items()}})


def _report_declared(path: Path, declared: Mapping[str, str], counts: Mapping[str, int]) -> None:
    """Says how the declared labels differ from those that rows have taught."""
    log.info(
        "%s declares %d labels, %d with a description.", path.name, len(declared), sum(map(bool, declared.values()))
    )
    if without_rows := declared.keys() - counts.keys():
        log.info("%d labels have no row, and are learnt from their words: %s.", len(without_rows), listed(without_rows))
    words = label_words(list({**counts, **declared}), declared)
    if wordless := [label for label in without_rows if not any(words[label])]:
        if len(wordless) == len(words):
            raise UserError(f"{path}: names such as {wordless[0]!r} say nothing. Give descriptions, or --train rows.")
        log.warning(
            "No row or description says what these labels mean, so they cannot be learnt: %s.", listed(wordless)
        )
    if undeclared := counts.keys() - declared.keys():
        log.warning(
            "The rows also have labels that %s does not declare, which stay: %s.", path.name, listed(undeclared)
        )


def handle_untagged(examples: Sequence[Example], options: PrepareOptions, split: str) -> Sequence[Example]:
    tagged = [example for example in examples if example.labels]
    if untagged := len(examples) - len(tagged):
        if options.untagged == "skip":
            log.info("Skipped %d %s rows that have no label.", untagged, split)
            return tagged
        log.info("Kept %d %s rows that have no label; --untagged=skip leaves them out.", untagged, split)
    return examples


def _check_label_count(count: int) -> None:
    if count == 0:
        raise UserError("No training row has a label. Check --label_columns, --min_label_count and --label_map.")
    if count > limits.LABELS:
        raise UserError(
            f"The data has {count:,} labels, over the limit of {limits.LABELS:,}. Check how it is read with "
            "`core-tf inspect`, or drop rare labels with --min_label_count."
        )


def _warn_of_contradictions(examples: Sequence[Example]) -> None:
    """Warns of equal texts of which one has a label that the other is said not to have."""
    by_text = defaultdict(list)
    for example in examples:
        if example.text:
            by_text[text_key(example.text)].append(example)
    contradicting = []
    for rows in (rows for rows in by_text.values() if len(rows) > 1):
        given = {label for row in rows for label in row.labels}
        if any(given.difference(row.labels, row.unjudged) for row in rows):
            contradicting.append(rows)
    if contradicting:
        log.warning(
            "%d texts stand on several rows with other labels, such as the rows %s. Each of those rows teaches that "
            "the others' labels are wrong. If they are all right, join the rows, or give them one id.",
            len(contradicting),
            ", ".join(str(row.id) for row in contradicting[0][:5]),
        )
