"""The largest input that is accepted, which docs/reference/runs.md states, and the cores that may be used."""

import math
import os
from contextlib import suppress
from pathlib import Path

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
TEXT_CHARACTERS = 10_000_000
LINE_CHARACTERS = 64_000_000  # Room for the longest text when JSON escapes every character of it.
JSON_DOCUMENT_CHARACTERS = 500_000_000
JSON_DEPTH = 100
LABELS = 100_000
LABELS_ALL_SCORED = 10_000  # With more, a model needs a shortlist, and an answer has the scores of that alone.
SHEET_CELLS = 50_000_000
UNPACKED_BYTES = 4_000_000_000
UNPACKED_RATIO = 200  # Text packs about 4 to 1, and a table of zeros and ones 50 to 1.
UNPACKED_FREELY = 256_000_000  # Below this size the ratio does not matter.
TOKENIZED_BYTES = 200_000  # Of each text; the rest is never read, so one huge text costs little.
WINDOWS = 64
SVM_WEIGHTS = 1_000_000_000
WORDS_IN_A_SEQUENCE = 10_000  # `--max_length` of the models without BERT.


def usable_cores() -> int:
    """Counts the cores that this process may use, within a container's quota. macOS has no way to limit them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # Without a quota, the file begins with "max".
        quota, period = map(int, CPU_QUOTA.read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores
