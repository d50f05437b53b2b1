"""What `--init_from` does to the labels: each of the earlier run's carries on, unless the label map drops it."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence

from core_tf.data.examples import Example, with_names
from core_tf.data.labels.label_set import LabelMap, LabelSet, listed

log = logging.getLogger(__name__)


def new_renames(earlier: LabelSet, label_map: LabelMap) -> LabelMap:
    """Gives the part of the map that the earlier run's labels have not been through. A swap would undo itself."""
    return {old: new for old, new in label_map.items() if earlier.label_map.get(old, old) != new}


def inherited_labels(earlier: LabelSet, label_map: LabelMap) -> dict[str, int]:
    """Gives the earlier run's labels their new names, each with the number of rows that have taught it so far."""
    renames, rows = new_renames(earlier, label_map), Counter[str]()
    for label, count in earlier.counts.items():
        if name := renames.get(label, label):
            rows[name] += max(count, earlier.inherited.get(label, 0))
    return dict(rows)


def with_absent_unjudged(rows: Sequence[Example], absent: Sequence[str]) -> Sequence[Example]:
    """Marks the absent labels as unjudged on all rows. As a "no" on every row, they would be trained away."""
    if not (absent and rows):
        return rows
    log.info(
        "No row has %s, which the earlier run learnt. They stay, unless --label_map drops them, and count as unjudged "
        "on these rows. They stay sharper if --train also has the earlier rows.",
        listed(absent),
    )
    return with_names(rows, unjudged=absent)
