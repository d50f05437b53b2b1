"""The flags that say how a file is read, and the schema that a run remembers of its training file."""

from __future__ import annotations

import codecs
from dataclasses import dataclass

from core_tf.data.dates import check_date_format
from core_tf.errors import UserError
from core_tf.options import Options, option

FORMATS = ("csv", "xlsx", "json", "jsonl", "parquet", "fasttext", "sgm", "hedwig", "libmultilabel", "annif", "lines")


@dataclass(frozen=True)
class ReadOptions(Options):
    """Reading (an evident choice needs no flag)"""

    format: str | None = option(None, "The file's format; csv includes TSV.", choices=FORMATS)
    id_column: str | None = option(None, "The column that identifies a row.")
    date_column: str | None = option(None, "The column of the rows' dates of creation, or none. The latest rows grade.")
    date_format: str | None = option(None, "The form of dates that could be read in two ways, such as %d/%m/%Y.")
    text_columns: tuple[str, ...] = option((), "The text's columns, separated by commas: names, or numbers from 1.")
    label_columns: tuple[str, ...] = option(
        (), "The labels' columns, separated by commas: names of labels, or one 0/1 column each. FIRST..LAST is a range."
    )
    text_path: str | None = option(None, "A JMESPath expression for a record's text, in place of --text_columns.")
    label_path: str | None = option(None, "A JMESPath expression for a record's labels, in place of --label_columns.")
    blanks: str | None = option(
        None, "What a blank, a null or a missing key means among yes-or-no labels.", choices=("no", "unjudged")
    )
    min_label_score: float | None = option(None, "If the file's labels have scores, the lowest that means yes.")
    label_separator: str | None = option(None, "What separates labels in a cell; also space, tab or none.")
    delimiter: str | None = option(None, "What separates cells in a CSV file; also tab.")
    header: bool | None = option(None, "Whether the first row names the columns; --noheader if it is data.")
    sheet: str | None = option(None, "The workbook's sheet.")
    encoding: str = option("utf-8", "The encoding of a file that has no byte-order mark, such as cp1252.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for part in ("text", "label"):
            if getattr(self, f"{part}_path") and getattr(self, f"{part}_columns"):
                raise UserError(f"--{part}_path takes the place of --{part}_columns. Give one of the two.")
        if self.date_format:
            check_date_format(self.date_format)
        try:
            codecs.lookup(self.encoding)
            "".encode(self.encoding)
        except LookupError as error:
            raise UserError(f"--encoding={self.encoding} is unknown. Try utf-8, cp1252 or shift_jis.") from error


@dataclass(frozen=True)
class Schema(ReadOptions):
    """How a training file was read: its flags, and the columns and separator that were chosen without one."""

    guessed: tuple[str, ...] = option((), "The fields that no flag set.")
    indicators: bool | None = option(None, "Whether each label column says yes or no, or holds names.")
    qualified: bool = option(False, "Whether each name starts with its column's, as in `Priority: High`.")
    levels: bool = option(False, "Whether the label columns are the levels of a tree, as in `Billing > Refund`.")
    day_first: bool | None = option(None, "The order of day and month that the dates showed.")
