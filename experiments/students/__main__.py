"""Trains both students of a run, and compares their int8 exports with the teacher's, fastText and Model2Vec.

What is in the work folder is not trained again. Without `--teacher`, the records are only shown and drawn.
"""

from __future__ import annotations

import json
import os
import random
import statistics
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cpuinfo

from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.data.reading.reader import read_examples
from core_tf.errors import UserError
from core_tf.files import write_json
from core_tf.options import Options, option
from core_tf.runs.folder import RunFolder
from core_tf.tagger import Tagger
from experiments.bench.processes import in_turns, started, times_faster
from experiments.bench.versus_onnxruntime import MAX_LENGTH, best_setting
from experiments.students import figures
from experiments.verbs import micro_f1, records, run_module, verb

_TIMED_CHARACTERS = 200_000
_TURNS = 5


@dataclass(frozen=True)
class StudentFlags(Options):
    """Students"""

    teacher: Path | None = option(None, "A run of --recipe=english.")
    name: str = option("", "The data set's name in the records.")
    train: Path | None = option(None, "The teacher's training file.")
    val: Path | None = option(None, "Its validation file.")
    test: Path | None = option(None, "The rows that grade each system.")
    peer_python: Path | None = option(None, "The Python of an environment with experiments/students/requirements.txt.")
    autotune_seconds: int = option(300, "The time that fastText has to search its settings.", at_least=1)
    work_dir: Path = option(Path("runs/students"), "The folder for the runs, the exports and the peers' models.")
    records: Path = option(Path(__file__).parents[1] / "records" / "students.json", "The figures of each data set.")
    picture: Path | None = option(None, "A file for the plot of F1 against speed.")


OPTIONS = (StudentFlags,)


def run(values: Values) -> None:
    flags = StudentFlags.from_values(values)
    measured = json.loads(flags.records.read_bytes()) if flags.records.exists() else {}
    if flags.teacher:
        measured[flags.name] = _measure(flags)
        write_json(flags.records, measured)
    print(figures.table(measured))
    if flags.picture:
        figures.draw(measured, flags.picture)


def _measure(flags: StudentFlags) -> dict[str, Any]:
    if not (flags.teacher and flags.name and flags.train and flags.val and flags.test and flags.peer_python):
        raise UserError("--teacher needs --name, --train, --val, --test and --peer_python.")
    (folder := flags.work_dir / flags.name).mkdir(parents=True, exist_ok=True)
    files = {"train": flags.train, "val": flags.val, "test": flags.test}
    splits = {name: records(read_examples(path)) for name, path in files.items()}
    teacher = RunFolder.trained(flags.teacher)
    job: dict[str, Any] = {**splits, "folder": str(folder), "encoder": teacher.settings.model.encoder}
    job |= {"autotune_seconds": flags.autotune_seconds, "texts": {"all": _timed_texts(splits)}}
    systems: dict[str, dict[str, Any]] = {}
    sides: dict[str, tuple[Path | str, str, dict[str, Any]]] = {}

    for name in ("english", "fast", "fastest"):
        run_dir, export = flags.teacher if name == "english" else folder / name, folder / f"{name}-int8"
        if not export.exists():
            if name != "english":
                verb(
                    "train",
                    f"--recipe={name}",
                    f"--teacher={flags.teacher}",
                    f"--train={flags.train}",
                    f"--run_dir={run_dir}",
                )
            run_module("core_tf", "export", f"--run_dir={run_dir}", f"--export_dir={export}", "--to=onnx", "--int8")
        tagger = Tagger(export)
        systems[name] = {
            f"{split}_micro_f1": micro_f1(tagger.predict([row["text"] for row in splits[split]]), splits[split])
            for split in ("val", "test")
        }
        sides[name] = sys.executable, "bench.served", {"side": "tagger", "tagger": str(export)}

    for name in ("fastText", "Model2Vec"):
        if not (fitted := folder / f"{name}.json").exists():
            with started(flags.peer_python, "students.peers", {**job, "side": name}) as peer:
                write_json(fitted, peer.ask("fit"))
        systems[name] = json.loads(fitted.read_bytes())
        sides[name] = flags.peer_python, "students.peers", {"side": name, "rule": systems[name].pop("rule")}

    graph = folder / "peer.onnx"
    run_module("experiments.bench.export_peer", job["encoder"], flags.teacher, graph, python=flags.peer_python)
    own = {"side": "peer", "peer": str(graph), "labels": teacher.labels.names, "max_length": MAX_LENGTH}
    systems[figures.SPEED_ONLY], sides[figures.SPEED_ONLY] = {}, (flags.peer_python, "bench.served", own)

    seconds = _time_on_one_core(sides, job)
    for name, system in systems.items():
        system["texts_per_second"] = len(job["texts"]["all"]) / statistics.median(seconds[name])
        system["times_the_teacher"] = times_faster(seconds[name], seconds["english"])
    return {"processor": cpuinfo.get_cpu_info().get("brand_raw"), "systems": systems}


def _timed_texts(splits: dict[str, list[dict[str, Any]]]) -> list[str]:
    texts = [row["text"] for rows in splits.values() for row in rows]
    return random.Random(0).choices(texts, k=round(_TIMED_CHARACTERS / statistics.mean(map(len, texts))))


def _time_on_one_core(
    sides: dict[str, tuple[Path | str, str, dict[str, Any]]], job: dict[str, Any]
) -> dict[str, list[float]]:
    """Gives each side's seconds in each turn. fastText can use only one core, so no side gets more."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(started(python, module, {**job, **own}))
            for name, (python, module, own) in sides.items()
        }
        best_setting(processes[figures.SPEED_ONLY], "all", (1, 4, 16, 64))
        return in_turns(processes, _TURNS, "tag", "all")


if __name__ == "__main__":
    run_script(sys.modules[__name__])
