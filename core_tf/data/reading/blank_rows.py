"""Rows whose label cells are all blank, which may mean that no label applies or that nobody has looked."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from itertools import compress
from typing import Any

from core_tf.data.examples import Example
from core_tf.data.reading.label_cells import SQL_NULLS
from core_tf.data.reading.table import as_text
from core_tf.errors import UserError

log = logging.getLogger(__name__)
_FEW_ROWS, _FEW_SHARE = 3, 0.1
_FLAGS = "Give --untagged=skip if nobody has tagged them yet, or --untagged=keep if no label applies to them."


def are_blank(cells: Sequence[Any]) -> bool:
    """Whether a row's label cells say nothing. An empty list or a zero says outright that no label applies."""
    return all(not isinstance(cell, (list, dict)) and as_text(cell).strip() in ("", *SQL_NULLS) for cell in cells)


def are_few(count: int, rows: int) -> bool:
    """Whether so many rows may be left out without a question."""
    return count <= max(_FEW_ROWS, _FEW_SHARE * rows)


def without_blank_rows(
    examples: list[Example], is_blank: Sequence[bool], untagged: str | None, source: object, remedy: str = _FLAGS
) -> list[Example]:
    """Leaves them out if they are few, and else asks. `untagged` is the user's answer."""
    count = sum(is_blank)
    if not count or untagged == "keep":
        return examples
    if count == len(examples):
        raise UserError(f"{source}: every row's labels are blank. Give tagged rows.")
    if not untagged and not are_few(count, len(examples)):
        raise UserError(
            f"{source}: the labels of {count:,} of the {len(examples):,} rows are blank, such as row "
            f"{next(compress(examples, is_blank)).id}. {remedy}"
        )
    log.info("%s: left out %d rows whose labels are blank. %s", source, count, "" if untagged else remedy)
    return [example for example, blank in zip(examples, is_blank) if not blank]
