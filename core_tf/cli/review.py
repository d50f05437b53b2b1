"""Chooses the rows to look at next: untagged ones that would teach most, and tagged ones that are likely wrong."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from core_tf.cli import common
from core_tf.compute.options import ComputeOptions
from core_tf.data.examples import Example
from core_tf.data.reading.options import ReadOptions
from core_tf.errors import UserError
from core_tf.options import REQUIRED, Options, option

if TYPE_CHECKING:
    from core_tf.inference.run_predictor import RunPredictor

log = logging.getLogger(__name__)
_FORMATS = {".xlsx": "xlsx", ".csv": "csv", ".jsonl": "jsonl"}


@dataclass(frozen=True)
class ReviewFlags(Options):
    """Input and output"""

    data: Path = option(REQUIRED, "A file of texts, of which any may have labels.")
    rows: int = option(50, "How many rows to choose.", at_least=1)
    only: str | None = option(None, "One kind of row; else both, by their share.", choices=("tagged", "untagged"))
    unjudged: str | None = option(None, "by_file: labels that --data never uses are unjudged.", choices=("by_file",))
    output: Path | None = option(None, "A .xlsx or .csv file to fill in, or .jsonl; standard output if not given.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.output and self.output.suffix.lower() not in _FORMATS:
            raise UserError(f"--output={self.output} must end in .xlsx, .csv or .jsonl.")
        if self.data == Path("-") or self.data.is_fifo():
            raise UserError("`review` reads --data more than once, so it cannot be a pipe. Save it as a file.")

    @property
    def format(self) -> str:
        return _FORMATS[self.output.suffix.lower()] if self.output else "jsonl"


OPTIONS = (common.RunFlags, ReviewFlags, common.ThresholdFlags, ReadOptions, ComputeOptions)


def run(values: common.Values) -> None:
    from core_tf.data.labels.label_set import check_unjudged_pairs
    from core_tf.review.files import INSTRUCTIONS, refuse_to_overwrite_answers, write_review
    from core_tf.review.suggestions import rows_to_review

    flags = ReviewFlags.from_values(values)
    refuse_to_overwrite_answers(flags.output, flags.format)
    predictor = common.open_predictor(values)
    examples = _rows(flags.data, ReadOptions.from_values(values), predictor)
    if flags.unjudged == "by_file":
        used = {name for row in predictor.run.labels.applied_to(examples) for name in (*row.labels, *row.unjudged)}
        unused = tuple(label for label in predictor.labels if label not in used)
        check_unjudged_pairs(len(examples) * len(unused))
        examples = [row._replace(unjudged=row.unjudged + unused) if row.labels else row for row in examples]
    chosen = rows_to_review(predictor, examples, flags.rows, flags.only)
    write_review(flags.output, flags.format, chosen, predictor.labels)
    if flags.output:
        advice = () if flags.format == "jsonl" else (*INSTRUCTIONS, "Then train on both: --train=EARLIER,THIS.")
        log.info("%s", " ".join([f"Wrote {len(chosen)} rows to {flags.output}.", *advice]))


def _rows(path: Path, options: ReadOptions, predictor: RunPredictor) -> Sequence[Example]:
    """Reads the texts, with their labels if the file has any. A guessed column must hold one that the run knows."""
    from core_tf.data.reading.reader import has_label_cells, read_examples, read_file, stream_texts

    remembered, known = predictor.model.reading, {*predictor.labels, *predictor.run.manifest.label_map}
    try:
        with common.silenced():
            reading = read_file(path, options, remembered=remembered)
    except UserError:
        if options.label_columns or has_label_cells(path, options, remembered, known):
            raise
    else:
        names = {name for example in reading.examples for name in example.labels}
        if names & known or options.label_columns:
            return read_examples(path, options, remembered=remembered)
        if names:
            log.warning(
                "%s: %r holds none of the model's labels, so every row counts as untagged. --label_columns reads it.",
                *(path, reading.label_columns[0]),
            )
    return list(stream_texts(path, options, remembered))
