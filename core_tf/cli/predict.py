"""Tags texts: one line of output for each row of input, in order."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli import common
from core_tf.compute.options import ComputeOptions
from core_tf.data.options import ReadOptions
from core_tf.errors import UserError
from core_tf.files import text_output
from core_tf.options import Options, option

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PredictFlags(Options):
    """Input and output"""

    data: Path | None = option(None, "A file of texts; standard input if not given.")
    output: Path | None = option(None, "The file to write; standard output if not given.")
    output_format: str | None = option(None, "csv if --output ends in .csv, else jsonl.", choices=("jsonl", "csv"))
    top_k: int | None = option(None, "Give the K best labels; with --threshold, at most K.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if (
            self.output
            and not self.output_format
            and self.output.suffix.lower() in (".xlsx", ".tsv", ".parquet", ".gz")
        ):
            raise UserError(f"--output cannot be a {self.output.suffix} file. Name a .csv or .jsonl file.")

    @property
    def is_csv(self) -> bool:
        return (self.output_format or (self.output and self.output.suffix.lower()[1:])) == "csv"


OPTIONS = (common.RunFlags, PredictFlags, common.ThresholdFlags, ReadOptions, ComputeOptions)


def run(values: common.Values) -> None:
    from tqdm import tqdm

    from core_tf.inference.streaming import chunks, with_pauses
    from core_tf.reporting.writers import CsvWriter, JsonLinesWriter

    flags, predictor = PredictFlags.from_values(values), common.open_predictor(values)
    common.check_output(flags.output, values)
    path = common.input_path(values)
    examples = common.unlabelled_rows(predictor, values)
    total = None
    if path and path.is_file():  # A first pass finds a broken row now, and not after hours.
        total = sum(1 for _ in examples)
        with common.silenced():
            examples = common.unlabelled_rows(predictor, values)
    rows = without_labels = 0
    encoding = "utf-8-sig" if flags.is_csv else "utf-8"  # Excel needs the mark to read UTF-8.
    with text_output(flags.output, encoding) as file:
        writer = (CsvWriter if flags.is_csv else JsonLinesWriter)(file, predictor.labels)
        with tqdm(total=total, unit="text", delay=5, mininterval=2, disable=None if flags.output else True) as bar:
            for chunk in chunks(with_pauses(examples) if total is None else examples):
                scores, predicted = predictor.predict([example.text for example in chunk])
                for row in zip(chunk, scores, predicted):
                    writer.write(*row)
                file.flush()
                rows += len(chunk)
                without_labels += int((~predicted.any(axis=1)).sum())
                bar.update(len(chunk))
    predictor.warn_of_cut_texts()
    if flags.output or not rows:
        log.info("Wrote %d rows%s.", rows, f" to {flags.output}" if flags.output else "")
    if without_labels > rows / 5:
        log.warning("%.0f%% of the rows get no label. `core-tf tune` fits a threshold.", 100 * without_labels / rows)
