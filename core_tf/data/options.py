"""The flags that say how a file is read, and how its rows are prepared for training."""

from __future__ import annotations

import codecs
from dataclasses import dataclass
from pathlib import Path

from core_tf.data.dates import check_date_format
from core_tf.errors import UserError
from core_tf.options import Options, option

FORMATS = ("csv", "xlsx", "json", "jsonl", "parquet", "fasttext", "sgm", "hedwig", "libmultilabel", "annif", "lines")


@dataclass(frozen=True)
class ReadOptions(Options):
    """Reading (an evident choice needs no flag)"""

    format: str | None = option(None, "The file's format; csv includes TSV.", choices=FORMATS)
    id_column: str | None = option(None, "The column that identifies a row.")
    text_columns: tuple[str, ...] = option((), "The text's columns, separated by commas: names, or numbers from 1.")
    label_columns: tuple[str, ...] = option(
        (), "The labels' columns, separated by commas: names of labels, or one 0/1 column each. FIRST..LAST is a range."
    )
    label_separator: str | None = option(None, "What separates labels in a cell; also space, tab or none.")
    delimiter: str | None = option(None, "What separates cells in a CSV file; also tab.")
    header: bool | None = option(None, "Whether the first row names the columns; --noheader if it is data.")
    sheet: str | None = option(None, "The workbook's sheet.")
    encoding: str = option("utf-8", "The encoding of a file that has no byte-order mark, such as cp1252.")

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            codecs.lookup(self.encoding)
            "".encode(self.encoding)
        except LookupError as error:
            raise UserError(f"--encoding={self.encoding} is unknown. Try utf-8, cp1252 or shift_jis.") from error


@dataclass(frozen=True)
class ResolvedReading(ReadOptions):
    """How a training file was read: its flags, and the columns and separator that were chosen without one."""

    guessed: tuple[str, ...] = option((), "The fields that no flag set.")
    indicators: bool | None = option(None, "Whether each label column says yes or no, or holds names.")


@dataclass(frozen=True)
class PrepareOptions(Options):
    """Preparing"""

    labels: Path | None = option(
        None, "Declares labels, with or without examples: JSON from name to description, or a table of them."
    )
    few_rows: int = option(
        0, "Up to this many rows are few: they get --label_words, a shorter training, and none is held out.", at_least=0
    )
    few_rows_learning_rate: float | None = option(
        None, "The --learning_rate for few rows. A later --learning_rate overrides it.", above=0
    )
    val_share: float = option(0.1, "Without --val: the share of rows held out to choose by.", above=0, below=0.5)
    test_share: float = option(0.1, "Without --val: the share held out for the final figures.", at_least=0, below=0.5)
    date_column: str | None = option(None, "Hold out the latest rows by this column.")
    date_format: str | None = option(None, "The form of dates that could be read in two ways, such as %d/%m/%Y.")
    group_column: str | None = option(None, "Keep rows that share this column's value on one side.")
    min_label_count: int = option(1, "Drop labels that are on fewer rows.", at_least=1)
    label_map: Path | None = option(None, "A JSON object from old label names to new; null drops a label.")
    untagged: str = option("keep", "What to do with rows that have no label.", choices=("keep", "skip"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.date_column and self.group_column:
            raise UserError("--date_column and --group_column both decide what is held out. Give one.")
        if self.date_format:
            check_date_format(self.date_format)

    @property
    def split_column(self) -> str | None:
        return self.date_column or self.group_column
