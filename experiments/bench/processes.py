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

from scipy import stats

from core_tf.errors import UserError
from core_tf.files import write_json

_SETTLED_WITHIN, _MOST_TURNS = 0.1, 60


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


def in_turns(
    processes: Mapping[str, Process], repeats: int, *command: Any, until_settled: bool = False
) -> dict[str, list[float]]:
    """Gives each side's seconds. The first turn warms up, and does not count. Who goes first alternates.

    With `until_settled`, two sides go on after `repeats` turns until the interval of their ratio is narrow.
    """
    seconds: dict[str, list[float]] = {name: [] for name in processes}
    for process in processes.values():
        process.ask(*command)
    for turn in range(max(repeats, _MOST_TURNS * until_settled)):
        if turn >= repeats and _is_settled(*seconds.values()):
            break
        for name in sorted(processes, reverse=turn % 2 == 0):
            seconds[name].append(processes[name].ask(*command))
    return seconds


def times_faster(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """Gives the median of the turns' ratios."""
    return statistics.median(other / own for own, other in zip(ours, theirs))


def ratio_interval(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float] | None:
    """Gives a 95% interval of `times_faster`, from the order of the ratios alone. Under six turns there is none."""
    ratios = sorted(other / own for own, other in zip(ours, theirs))
    rank = int(stats.binom.ppf(0.025, len(ratios), 0.5))
    return (ratios[rank - 1], ratios[-rank]) if rank else None


def _is_settled(*seconds: Sequence[float]) -> bool:
    ends = ratio_interval(*seconds)
    return ends is not None and all(abs(end / times_faster(*seconds) - 1) <= _SETTLED_WITHIN for end in ends)
