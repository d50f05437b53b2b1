"""What the terminal shows: users' text, which must not drive it, durations, and progress."""

import logging
import re
import sys
from typing import Any

from tqdm import tqdm

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out escape and direction controls as `\\uXXXX`, which is also valid inside a JSON string."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match.group()):04x}", text)


def one_line(text: str) -> str:
    """Makes a text printable on one line, so that a break in it cannot pass for a line of our own."""
    return printable(re.sub("[\t\n\r\u2028\u2029]", " ", text))


def describe_duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} seconds" if seconds >= 1.5 else "a second"


def progress_bar(**options: Any) -> tqdm:
    """Makes a bar that shows as the log's notes do. A log file needs few updates."""
    is_shown = logging.getLogger("core_tf").isEnabledFor(logging.INFO)
    return tqdm(mininterval=0.5 if sys.stderr.isatty() else 30, dynamic_ncols=True, disable=not is_shown, **options)
