"""Chooses the rows to look at next: untagged ones that would teach most, and tagged ones that are likely wrong."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli import common
from core_tf.compute.options import ComputeOptions
from core_tf.data.reading.options import ReadOptions
from core_tf.errors import UserError
from core_tf.options import REQUIRED, Options, option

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
    from core_tf.data.reading.reader import read_tagged_rows, stream_texts
    from core_tf.review.files import INSTRUCTIONS, refuse_to_overwrite_answers, write_review
    from core_tf.review.suggestions import rows_to_review

    flags = ReviewFlags.from_values(values)
    refuse_to_overwrite_answers(flags.output, flags.format)
    predictor = common.open_predictor(values)
    reading, remembered = ReadOptions.from_values(values), predictor.model.reading
    tagged = read_tagged_rows(flags.data, reading, remembered, {*predictor.labels, *predictor.run.manifest.label_map})
    with common.silenced():
        every = stream_texts(flags.data, reading, remembered)
    chosen = rows_to_review(predictor, tagged, every, flags.rows, flags.only, flags.unjudged == "by_file")
    write_review(flags.output, flags.format, chosen, predictor.labels)
    if flags.output:
        advice = () if flags.format == "jsonl" else (*INSTRUCTIONS, "Then train on both: --train=EARLIER,THIS.")
        log.info("%s", " ".join([f"Wrote {len(chosen)} rows to {flags.output}.", *advice]))
