"""The flags that say how rows are prepared for training, and which are held out."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf.data.splitting.dates import check_date_format
from core_tf.errors import UserError
from core_tf.options import Options, option


def untagged_option() -> Any:
    return option(
        None,
        "keep: a blank label cell means that no label applies. skip: leave out such rows.",
        choices=("keep", "skip"),
    )


@dataclass(frozen=True)
class PrepareOptions(Options):
    """Preparing"""

    labels: Path | None = option(
        None, "Declares labels, with or without examples: JSON from name to description, or a table of them."
    )
    val_share: float = option(0.1, "Without --val: the share of rows held out to choose by.", above=0, below=0.5)
    test_share: float = option(0.1, "Without --val: the share held out for the final figures.", at_least=0, below=0.5)
    date_column: str | None = option(None, "Hold out the latest rows by this column.")
    date_format: str | None = option(None, "The form of dates that could be read in two ways, such as %d/%m/%Y.")
    group_column: str | None = option(None, "Keep rows that share this column's value on one side.")
    min_label_count: int = option(1, "Drop labels that are on fewer rows.", at_least=1)
    label_map: Path | None = option(None, "A JSON object from old label names to new; null drops a label.")
    untagged: str | None = untagged_option()
    untagged_data: Path | None = option(
        None, "More of your texts: for --teacher to score, or to set the rule of a model without --train."
    )
    unjudged: str | None = option(
        None,
        "Whether a label that one of the files never uses is unjudged on its rows; else where that is not chance.",
        choices=("by_file", "never"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.date_column and self.group_column:
            raise UserError("--date_column and --group_column both decide what is held out. Give one.")
        if self.date_format:
            check_date_format(self.date_format)

    @property
    def split_column(self) -> str | None:
        return self.date_column or self.group_column
