"""A side's end of the talk with the benchmark: one line of JSON for each command. It imports no framework."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any


def read_job() -> dict[str, Any]:
    return json.loads(Path(sys.argv[1]).read_bytes())


def answer_commands(commands: Mapping[str, Callable[..., Any]]) -> None:
    """Reads each line of standard input as a list: a command's name, then its arguments."""
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        with redirect_stdout(sys.stderr):  # A library's own prints are no answers.
            answer = commands[name](*arguments)
        print(json.dumps(answer), flush=True)


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
