"""Times core-tf beside the same model on PyTorch, in turns, on the same texts."""

from __future__ import annotations

import json
import logging
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cpuinfo
import numpy as np

from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.data import aapd
from core_tf.data.reading import stream_texts
from core_tf.encoders import download, hugging_face
from core_tf.errors import UserError
from core_tf.files import write_json
from core_tf.options import REQUIRED, Options, option
from experiments.bench.contender import LABELS, Batches
from experiments.bench.table import table

log = logging.getLogger("core_tf.bench")


class Workload(NamedTuple):
    encoder: str
    batch_size: int
    train_batches: int
    predict_batches: int


WORKLOADS = {
    "minilm": Workload("sentence-transformers/all-MiniLM-L6-v2", 16, 2, 6),
    "bert_base": Workload("google-bert/bert-base-uncased", 8, 1, 3),
}
_GPU_SCALE = 20


@dataclass(frozen=True)
class BenchFlags(Options):
    """Benchmark"""

    peer_python: Path = option(REQUIRED, "The Python of an environment with experiments/bench/requirements.txt.")
    data: Path | None = option(None, "A file of texts; AAPD's test split is downloaded if not given.")
    json: Path | None = option(None, "A file for the figures.")
    repeats: int = option(3, "Timed turns for each side.", at_least=1)
    encoders: tuple[str, ...] = option(tuple(WORKLOADS), "Which encoders to time.")


OPTIONS = (BenchFlags,)


class Process:
    """One side, alive between its turns, and idle during the other's."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        started = time.perf_counter()
        self.gpu = self.ask("ready")
        self.startup_seconds = time.perf_counter() - started

    def ask(self, command: str) -> Any:
        assert self._process.stdin and self._process.stdout
        print(command, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise UserError(f"{self._process.args!r} ended during {command!r}; its messages are above.")
        return json.loads(answer)


def run(values: Values) -> None:
    flags = BenchFlags.from_values(values)
    texts = sorted(filter(None, (example.text for example in stream_texts(flags.data or _aapd_test()))), key=len)
    if not texts:
        raise UserError(f"{flags.data} has no texts. Give BENCH_DATA= a file of them.")
    results = {name: _measure(WORKLOADS[name], texts, flags) for name in WORKLOADS if name in flags.encoders}
    rate = max(side["matmul_flops"] for result in results.values() for side in result["sides"].values())
    for result in results.values():
        for side in result["sides"].values():
            for task in ("train", "predict"):
                side[f"{task}_share_of_matmul"] = side[f"{task}_flops"] / rate
    machine = f"{cpuinfo.get_cpu_info().get('brand_raw')}, {os.cpu_count()} cores"
    print(f"{machine}; {rate / 1e9:.0f} GFLOP/s of matrix products\n\n{table(results)}")
    if flags.json:
        headline = {key: value for key, value in results.get("minilm", {}).items() if key.endswith("_vs_pytorch")}
        write_json(flags.json, {**headline, "machine": machine, "matmul_flops": rate, **results})


def _aapd_test() -> Path:
    try:
        aapd.download(Path("data/aapd"), blob_ids={"text_test": aapd.GIT_BLOB_IDS["text_test"]})
    except UserError as error:
        raise UserError("AAPD's abstracts did not download. Give BENCH_DATA= a file of texts.") from error
    return Path("data/aapd/text_test")


def _measure(workload: Workload, texts: list[str], flags: BenchFlags) -> dict[str, Any]:
    folder = download.hugging_face_folder(workload.encoder)
    scale = _GPU_SCALE if Path("/dev/nvidia0").exists() else 1
    job: dict[str, Any] = {
        "encoder": str(folder),
        "train": _spread_batches(texts, workload.train_batches * scale, workload.batch_size),
        "predict": _spread_batches(texts, workload.predict_batches * scale, workload.batch_size),
        "one_text": [texts[len(texts) // 2]],
        "compared": [batch[0] for batch in _spread_batches(texts, 4, 1)],
        "all": texts[:: len(texts) // 2000 + 1],
    }
    job["all"] += sum(job["train"] + job["predict"], [])
    seconds: dict[str, dict[str, list[float]]] = {}
    sides: dict[str, dict[str, float]] = {"core_tf": {}, "pytorch": {}}
    for task, commands in (("predict", ("predict", "latency")), ("train", ("train",))):
        log.info("%s: %s.", workload.encoder, task)
        with _both_sides(job, flags.peer_python) as processes:  # New ones, so that each task has its own peak.
            seconds |= {command: _in_turns(processes, command, flags.repeats) for command in commands}
            for name, process in processes.items():
                sides[name] |= {f"{task}_peak_bytes": process.ask("memory"), "startup_seconds": process.startup_seconds}
                if task == "predict":
                    sides[name]["matmul_flops"] = process.ask("multiply")
            if task == "predict":
                ours, theirs = (process.ask("outputs") for process in processes.values())
                devices = [process.gpu[0] if process.gpu else "CPU" for process in processes.values()]

    if (devices[0] == "CPU") != (devices[1] == "CPU"):
        raise UserError(f"Only one side found the GPU (core-tf: {devices[0]}; PyTorch: {devices[1]}). Mend its CUDA.")
    lengths = {text: len(ids) + LABELS + 3 for text, ids in zip(job["all"], ours["ids"])}
    result = {"encoder": workload.encoder, "device": devices[0], "sides": sides, "seconds": seconds}
    for task, passes in (("train", 3), ("predict", 1)):
        timed = [text for batch in job[task] for text in batch]
        work = passes * _forward_flops([lengths[text] for text in timed], folder)
        for name, side in sides.items():
            typical = statistics.median(seconds[task][name])
            side |= {f"{task}_docs_per_second": len(timed) / typical, f"{task}_flops": work / typical}
            side["latency_seconds"] = statistics.median(seconds["latency"][name])
        result[f"{task}_vs_pytorch"] = statistics.median(b / a for a, b in zip(*seconds[task].values()))
    result["texts_with_other_ids"] = sum(a != b for a, b in zip(ours["ids"], theirs["ids"]))
    for name in ("states", "scores"):
        result[f"largest_{name}_difference"] = float(np.abs(np.subtract(ours[name], theirs[name])).max())
    return result


def _spread_batches(texts: list[str], count: int, size: int) -> Batches:
    """Neighbours in length, from evenly spaced quantiles: the batches that sorting the whole file gives."""
    starts = (max(int((index + 0.5) / count * (len(texts) - size)), 0) for index in range(count))
    return [[texts[(start + offset) % len(texts)] for offset in range(size)] for start in starts]


@contextmanager
def _both_sides(job: dict[str, Any], peer_python: Path) -> Iterator[dict[str, Process]]:
    with ExitStack() as stack:
        job_file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "job.json"
        write_json(job_file, job)

        def start(python: Path | str, module: str) -> Process:
            command = [str(python), "-m", f"experiments.bench.{module}", str(job_file)]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            return Process(stack.enter_context(process))

        yield {"core_tf": start(sys.executable, "run_product"), "pytorch": start(peer_python, "peer")}


def _in_turns(processes: dict[str, Process], command: str, repeats: int) -> dict[str, list[float]]:
    """The first turn warms up, and does not count. Who goes first alternates."""
    seconds: dict[str, list[float]] = {name: [] for name in processes}
    for turn in range(1 + repeats):
        for name in sorted(processes, reverse=turn % 2 == 1):
            seconds[name].append(processes[name].ask(command))
    return {name: times[1:] for name, times in seconds.items()}


def _forward_flops(lengths: list[int], folder: Path) -> float:
    """The encoder's matrix products on real tokens; padding earns nothing."""
    config = hugging_face.read_config(folder)
    hidden, inner = config.hidden_size, config.intermediate_size
    return config.num_layers * sum(2 * n * (4 * hidden**2 + 2 * hidden * inner) + 4 * n**2 * hidden for n in lengths)


if __name__ == "__main__":
    run_script(sys.modules[__name__])
