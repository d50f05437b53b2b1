"""Compares encoders on five small tasks, each with the rate that its validation rows favour.

A trial that is in the records is not run again, so the same command goes on where it was stopped, on any machine.
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.errors import UserError
from core_tf.options import Options, option
from experiments.accuracy.candidates import CANDIDATES, RATE_TASK, TASKS
from experiments.accuracy.search import INT8_TASK, Figures, Search, Trial, best_rate, read_records
from experiments.markdown import markdown_table

_RECORDS = Path(__file__).parents[1] / "records" / "accuracy.jsonl"
_PEERS_FIRST_RATE = 1e-4  # Its new head has no rate of its own, so it needs a high one.


@dataclass(frozen=True)
class SearchFlags(Options):
    """Search"""

    data_dir: Path | None = option(None, "The folder of the data sets. Without it, the records are only shown.")
    work_dir: Path = option(Path("runs/accuracy"), "The folder for the trials' runs.")
    records: Path = option(_RECORDS, "The figures of each finished trial.")
    candidates: tuple[str, ...] = option(tuple(CANDIDATES), "The encoders to run, in this order.")
    tasks: tuple[str, ...] = option(tuple(TASKS), "The tasks to run, in this order.")
    train_flags: str = option("", "More flags for `train`, separated by spaces. The rate is searched without them.")
    peer_python: Path | None = option(
        None, "Run Transformers' Trainer instead, in this Python, which has experiments/bench/requirements.txt."
    )


OPTIONS = (SearchFlags,)


def run(values: Values) -> None:
    flags = SearchFlags.from_values(values)
    if unknown := {*flags.candidates} - CANDIDATES.keys() | {*flags.tasks} - TASKS.keys():
        raise UserError(f"{', '.join(unknown)} is none of {', '.join([*CANDIDATES, *TASKS])}.")
    if flags.peer_python and flags.train_flags:
        raise UserError("--train_flags are for core-tf's `train`, so they cannot go with --peer_python.")
    if flags.data_dir:
        search = Search(flags.data_dir, flags.work_dir, flags.records, flags.peer_python)
        system = "transformers" if flags.peer_python else "core-tf"
        for candidate in flags.candidates:
            for task in flags.tasks:
                _at_best_rate(Trial(system, candidate, task, None, flags.train_flags), search.figures)
    print(_table(read_records(flags.records)))


def _at_best_rate(trial: Trial, figures: Callable[[Trial], Figures]) -> Figures:
    """Gives a trial's figures at the rate that scores best on the validation rows of `RATE_TASK`."""
    rate, searched = CANDIDATES[trial.candidate].first_rate, trial._replace(task=RATE_TASK, flags="")
    if trial.system != "core-tf":
        rate = _PEERS_FIRST_RATE
    if rate:
        rate = best_rate(rate, lambda each: figures(searched._replace(rate=each)).val_micro_f1)
    return figures(trial._replace(rate=rate))


def _table(records: dict[Trial, Figures]) -> str:
    """Shows the test micro-F1 of each task whose search has ended, and the means once all have."""
    rows = []
    for system, candidate, flags in dict.fromkeys((trial.system, trial.candidate, trial.flags) for trial in records):
        done = {}
        for task in TASKS:
            with suppress(KeyError):
                done[task] = _at_best_rate(Trial(system, candidate, task, None, flags), records.__getitem__)
        columns = zip(*((own.val_micro_f1, own.test_micro_f1) for own in done.values()))
        cells = [
            *(done[task].test_micro_f1 if task in done else None for task in TASKS),
            *(map(statistics.mean, columns) if len(done) == len(TASKS) else (None, None)),
            *((own.int8_test_micro_f1, own.int8_speed) if (own := done.get(INT8_TASK)) else (None, None)),
        ]
        minutes = ", ".join(f"{done[task].processor_minutes:.0f}" if task in done else "-" for task in TASKS)
        name = f"{candidate} {flags}".strip()
        rows.append([system, name, *("" if cell is None else f"{cell:.3f}" for cell in cells), minutes])
    int8 = f"{INT8_TASK}, int8", "Its speed"
    header = ["System", "Encoder", *TASKS, "Mean, validation", "Mean, test", *int8, "Processor minutes"]
    return markdown_table(header, rows)


if __name__ == "__main__":
    run_script(sys.modules[__name__])
