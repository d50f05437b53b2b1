"""Tags texts: one line of output for each row of input, in order."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli import common
from core_tf.compute.options import ComputeOptions
from core_tf.data.reading.options import ReadOptions
from core_tf.errors import UserError
from core_tf.options import Options, option

log = logging.getLogger(__name__)
_FORMATS = ("jsonl", "csv", "xlsx")


@dataclass(frozen=True)
class PredictFlags(Options):
    """Input and output"""

    data: Path | None = option(None, "A file of texts; standard input if not given.")
    output: Path | None = option(None, "The file to write: .jsonl, .csv or .xlsx; standard output if not given.")
    output_format: str | None = option(None, "As the name of --output ends, else jsonl.", choices=_FORMATS)
    keep_columns: bool = option(False, "Repeat the input's own columns before the answer.")
    scores: str = option(
        "all",
        "Which scores to write; above 10,000 labels, all means the shortlist's.",
        choices=("all", "predicted", "none"),
    )
    top_k: int | None = option(None, "Give the K best labels; with --threshold, at most K.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.output_format and self._suffix in ("xls", "xlsm", "ods", "tsv", "parquet", "gz"):
            raise UserError(f"--output cannot be a .{self._suffix} file. Name a .csv, .xlsx or .jsonl file.")
        if self.format == "xlsx" and (not self.output or (self.output.exists() and not self.output.is_file())):
            raise UserError("A workbook can only be written to a file. Give --output=NAME.xlsx.")

    @property
    def format(self) -> str:
        return self.output_format or (self._suffix if self._suffix in _FORMATS else "jsonl")

    @property
    def _suffix(self) -> str:
        return self.output.suffix.lower()[1:] if self.output else ""


OPTIONS = (common.ModelFlags, PredictFlags, common.ThresholdFlags, common.RestrictionFlags, ReadOptions, ComputeOptions)


def run(values: common.Values) -> None:
    from tqdm import tqdm

    from core_tf.data.streaming import chunks, with_pauses
    from core_tf.writing.predictions import Layout, answer_writer
    from core_tf.writing.sheets import check_fits_workbook

    flags, predictor = PredictFlags.from_values(values), common.open_run_or_export(values)
    path, allowed = (
        common.input_path(values),
        predictor.allowed(values.get("only_labels"), values.get("without_labels")),
    )
    header, examples = common.unlabelled_rows(predictor.model.reading, values)
    further = predictor.decision.further_keys
    layout = Layout(predictor.labels, flags.scores, header if flags.keep_columns else None, allowed, further)
    total = None
    if path and path.is_file():  # A first pass finds a broken row now, and not after hours.
        total, is_workbook = 0, flags.format == "xlsx"
        for total, example in enumerate(examples, 1):
            if is_workbook:
                check_fits_workbook(total, layout.header, layout.own_cells(example))
        with common.silenced():
            _, examples = common.unlabelled_rows(predictor.model.reading, values)
    rows = without_labels = sure = 0
    progress = tqdm(total=total, unit="text", delay=5, mininterval=2, disable=None if flags.output else True)
    with progress, answer_writer(flags.output, flags.format, layout) as write:
        for chunk in chunks(with_pauses(examples) if total is None else examples):
            prediction = predictor.predict([example.text for example in chunk], allowed=allowed)
            write(chunk, prediction)
            rows += len(chunk)
            without_labels += int((~prediction.likely().predicted.any(axis=1)).sum())
            sure += 0 if prediction.sure is None else int(prediction.sure.sum())
            progress.update(len(chunk))
    predictor.warn_of_cut_texts()
    if flags.output or not rows:
        log.info("Wrote %d rows%s.", rows, f" to {flags.output}" if flags.output else "")
    if "sure" in further and flags.output:
        log.info("%d of them are sure.", sure)
    if without_labels > rows / 5 and allowed is None:
        log.warning("%.0f%% of the rows get no label. `core-tf tune` fits a threshold.", 100 * without_labels / rows)
