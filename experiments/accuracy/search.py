"""Runs each trial once, keeps its figures in a file, and finds the best rate from them."""

from __future__ import annotations

import dataclasses
import json
import shutil
import statistics
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cpuinfo

from core_tf.tagger import Tagger
from experiments.accuracy.candidates import CANDIDATES, TASKS
from experiments.verbs import ask_peer, micro_f1, records, run_module, timed_training, verb, write_rows

INT8_TASK = "banking"


class Trial(NamedTuple):
    system: str  # "core-tf", or "transformers" for the peer.
    candidate: str
    task: str
    rate: float | None
    flags: str = ""  # More flags for `train`, which win over the candidate's.


_BASELINE = Trial("core-tf", "english", INT8_TASK, None)


@dataclass(frozen=True)
class Figures:
    val_micro_f1: float
    test_micro_f1: float
    processor_minutes: float
    int8_test_micro_f1: float | None = None
    int8_speed: float | None = None  # As a multiple of that of `english`.


def best_rate(first: float, score: Callable[[float], float]) -> float:
    """Doubles or halves the rate for as long as that raises the score. Both neighbours of the result score no more."""
    rate = first
    for factor in (2, 0.5):
        while score(rate * factor) > score(rate):
            rate *= factor
        if rate != first:
            break
    return rate


def read_records(path: Path) -> dict[Trial, Figures]:
    rows = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return {Trial(**row["trial"]): Figures(**row["figures"]) for row in rows}


def _speed_ratio(tagger: Tagger, baseline: Tagger, texts: list[str]) -> float:
    """Lets the two take five turns, and gives the median ratio of their speeds in processor time."""

    def seconds(own: Tagger) -> float:
        return timeit.timeit(lambda: own.predict(texts), timer=time.process_time, number=1)

    return statistics.median(seconds(baseline) / seconds(tagger) for _ in range(5))


@dataclass(frozen=True)
class Search:
    data_dir: Path
    work_dir: Path
    records: Path
    peer_python: Path | None

    def figures(self, trial: Trial) -> Figures:
        """Gives a trial's figures, and runs it first if the records lack them."""
        if trial not in read_records(self.records):
            figures = self._run_own(trial) if trial.system == "core-tf" else self._run_peer(trial)
            processor = cpuinfo.get_cpu_info().get("brand_raw")
            row = {"trial": trial._asdict(), "figures": dataclasses.asdict(figures), "processor": processor}
            with self.records.open("a") as file:
                print(json.dumps(row), file=file)
        return read_records(self.records)[trial]

    def _run_own(self, trial: Trial) -> Figures:
        folder = self._folder(trial)
        shutil.rmtree(folder, ignore_errors=True)  # A resumed run would be timed only in part.
        folder.mkdir(parents=True)
        splits = TASKS[trial.task].splits(self.data_dir)
        train, val, test = (write_rows(folder / f"{name}.jsonl", rows) for name, rows in splits.items())
        run_dir = f"--run_dir={folder / 'run'}"
        flags = [*CANDIDATES[trial.candidate].flags(trial.rate), *trial.flags.split()]
        on_val, minutes = timed_training(*flags, f"--train={train}", f"--val={val}", run_dir, "--nokeep_checkpoint")
        figures = Figures(on_val, verb("evaluate", run_dir, f"--data={test}")["micro_f1_all_labels"], minutes)
        if trial.task != INT8_TASK:
            return figures
        run_module("core_tf", "export", run_dir, f"--export_dir={folder / 'int8'}", "--to=onnx", "--int8")
        if not (baseline := self._folder(_BASELINE) / "int8").exists():  # Its figures are from another machine.
            self._run_own(_BASELINE)
        tagger, texts = Tagger(folder / "int8", threads=1), [row.text for row in splits["test"]]
        return dataclasses.replace(
            figures,
            int8_test_micro_f1=micro_f1(tagger.predict(texts), records(splits["test"])),
            int8_speed=_speed_ratio(tagger, Tagger(baseline, threads=1), texts),
        )

    def _folder(self, trial: Trial) -> Path:
        return self.work_dir / f"{trial.candidate}-{trial.task}-{trial.rate}{trial.flags.replace(' ', '')}"

    def _run_peer(self, trial: Trial) -> Figures:
        assert self.peer_python
        splits = {name: records(rows) for name, rows in TASKS[trial.task].splits(self.data_dir).items()}
        task = {"encoder": CANDIDATES[trial.candidate].encoder, "rate": trial.rate, **splits}
        return Figures(**ask_peer(self.peer_python, "experiments.accuracy.peer", task))
