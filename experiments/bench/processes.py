"""The sides of a comparison, each in a process of its own, and their turns."""

from __future__ import annotations

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from core_tf.errors import UserError
from core_tf.files import write_json


class Process:
    """One side, alive between its turns, and idle during the other's."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        began = time.perf_counter()
        self.gpu = self.ask("ready")
        self.startup_seconds = time.perf_counter() - began

    def ask(self, *command: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(command), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise UserError(f"{self._process.args!r} ended during {command[0]!r}; its messages are above.")
        return json.loads(answer)


@contextmanager
def started(python: Path | str, module: str, job: Mapping[str, Any]) -> Iterator[Process]:
    """Starts a module of `experiments`, and waits for its first answer."""
    with tempfile.TemporaryDirectory() as scratch:
        write_json(job_file := Path(scratch) / "job.json", job)
        command = [str(python), "-m", f"experiments.{module}", str(job_file)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            yield Process(process)


def in_turns(processes: Mapping[str, Process], repeats: int, *command: Any) -> dict[str, list[float]]:
    """Gives each side's seconds. The first turn warms up, and does not count. Who goes first alternates."""
    seconds: dict[str, list[float]] = {name: [] for name in processes}
    for turn in range(1 + repeats):
        for name in sorted(processes, reverse=turn % 2 == 1):
            seconds[name].append(processes[name].ask(*command))
    return {name: times[1:] for name, times in seconds.items()}


def times_faster(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """Gives the median of the turns' ratios."""
    return statistics.median(other / own for own, other in zip(ours, theirs))
