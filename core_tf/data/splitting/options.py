"""The flags that say how rows are prepared for training, and which are held out."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
    as_written: bool = option(
        False, "Take the rows as they are: keep empty and repeated texts, join no spellings, and infer no structure."
    )
