"""What is worth knowing about a file before training on it. Needs neither TensorFlow nor the network."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from core_tf.data.dates import date_range
from core_tf.data.examples import Example, count_unjudged
from core_tf.data.labels.evident import evident_structure, with_evident
from core_tf.data.labels.label_set import count_labels, relabel, similar_names, usual_spellings
from core_tf.data.labels.structure import Structure
from core_tf.data.reading.reader import Reading
from core_tf.data.splitting.splits import text_key
from core_tf.markup import IS_HTML, words_of

RARE = 10
_SAMPLE = 1000
# An English BERT makes about one piece of a short word or a sign, and several of a long word or a number.
_PIECE = re.compile(r"[a-zA-Z]{1,10}|\d{1,3}|[^\W\d\u3040-\u9fff]{1,2}|\S")


def inspect(reading: Reading, max_length: int, label_tokens: bool) -> dict[str, Any]:
    similar = similar_names(written := count_labels(reading.examples))
    examples = relabel(reading.examples, usual_spellings(written))
    structure, dates = with_evident(Structure(), examples, count_labels(examples)), date_range(examples)
    examples = structure.completed(examples)
    counts = count_labels(examples)
    max_text_tokens = max_length - (len(counts) + 3 if label_tokens else 2)
    lengths = sorted(
        len(_PIECE.findall(words_of(row.text)[:20_000])) for row in examples[:: len(examples) // _SAMPLE + 1]
    )
    duplicates, conflicting = _duplicates(examples)
    return {
        "rows": len(examples),
        "format": reading.format,
        "id_column": reading.id_column,
        "text_columns": reading.text_columns,
        "label_columns": reading.label_columns,
        "label_form": reading.label_form,
        "left_out_rows": reading.left_out,
        "label_counts": counts,
        "unjudged_counts": dict(count_unjudged(examples).most_common()),
        "labels_per_row": sum(counts.values()) / len(examples),
        "rare_labels": [label for label, count in counts.items() if count < RARE],
        "similar_labels": similar,
        "structure": evident_structure(examples, counts),
        "parents": structure.parents,
        "has_one_choice": structure.is_evident,
        "date_column": reading.resolved.date_column if dates else None,
        "dates": dates and {"column": reading.resolved.date_column, **dates},
        "html_texts": sum("<" in row.text and bool(re.search(IS_HTML, row.text)) for row in examples),
        "empty_texts": sum(not row.text for row in examples),
        "untagged_rows": sum(not row.labels for row in examples),
        "duplicate_rows": duplicates,
        "duplicates_with_other_labels": conflicting,
        "estimated_median_pieces": lengths[len(lengths) // 2],
        "room_for_text": max(max_text_tokens, 0),
        "estimated_truncated_share": sum(length > max_text_tokens for length in lengths) / len(lengths),
    }


def _duplicates(examples: Sequence[Example]) -> tuple[int, int]:
    first: dict[int, Example] = {}
    repeats = [
        (row, earlier)
        for row in examples
        if row.text and (earlier := first.setdefault(text_key(row.text), row)) is not row
    ]
    return len(repeats), sum(
        not {*row.unjudged, *earlier.unjudged} >= set(row.labels) ^ set(earlier.labels) for row, earlier in repeats
    )
