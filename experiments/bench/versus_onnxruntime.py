"""Times the Tagger in int8 beside a model that PyTorch exported to ONNX Runtime, and beside our own TensorFlow."""

from __future__ import annotations

import itertools
import json
import logging
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.encoders.sources import download
from core_tf.errors import UserError
from experiments.bench.contender import LABELS
from experiments.bench.options import BenchFlags, Workload
from experiments.bench.processes import Process, in_turns, started, times_faster

log = logging.getLogger("core_tf.bench")
MAX_LENGTH = 256
_COMMENTS_FOR_AN_ABSTRACT = 16
_BATCH_SIZES = {"abstracts": (1, 2, 4, 8), "comments": (8, 16, 32, 64)}
_SAME_MODEL_TOLERANCE = 0.05  # Each side rounds to int8 in its own way.


def measure(workload: Workload, abstracts: list[str], comments: list[str], flags: BenchFlags) -> dict[str, Any]:
    """Both sides go from raw text to names, with the recipes' head on the workload's encoder."""
    generator, count = random.Random(0), workload.served_abstracts
    texts = {
        "abstracts": generator.choices(abstracts, k=count),
        "comments": generator.choices(comments, k=_COMMENTS_FOR_AN_ABSTRACT * count),
    }
    one_text = sorted(comments, key=len)[len(comments) // 2]
    with tempfile.TemporaryDirectory() as scratch:
        log.info("Exporting %s for each side.", workload.encoder)
        job = {"texts": texts, "one_text": one_text, **_export_all(workload.encoder, Path(scratch), flags.peer_python)}
        result = {"encoder": workload.encoder, **_in_one_process(job, flags), **_from_the_start(job, flags.repeats)}
    result["serve_vs_onnxruntime"] = min(result[kind]["vs_onnxruntime"] for kind in texts)
    return result


def _export_all(encoder: str, scratch: Path, peer_python: Path) -> dict[str, Any]:
    """Makes a run that has the pretrained encoder and a random head, and exports it three ways."""
    folder, run, rows = download.hugging_face_folder(encoder), scratch / "run", scratch / "rows.jsonl"
    examples = ({"text": f"text {index}", "labels": [f"l{index % LABELS}", "l0"]} for index in range(2 * LABELS))
    rows.write_text("".join(f"{json.dumps(example)}\n" for example in examples))
    model = ("--model=bert_peak", f"--encoder={folder}", f"--max_length={MAX_LENGTH}", "--output_bias=zero")
    untrained = ("--max_steps=1", "--learning_rate=1e-12", "--nokeep_checkpoint")
    _core_tf("train", f"--train={rows}", f"--val={rows}", f"--run_dir={run}", *model, *untrained)
    paths = {"run": run, "encoder": folder, "peer": scratch / "peer.onnx"}
    for name, form in (("tagger", ("--to=onnx", "--int8")), ("saved_model", ())):
        paths[name] = Path(_core_tf("export", f"--run_dir={run}", f"--export_dir={scratch / name}", *form).strip())
    _output_of(peer_python, "-m", "experiments.bench.export_peer", folder, run, paths["peer"])
    labels = json.loads((run / "run.json").read_bytes())["labels"]
    return {"labels": labels, "max_length": MAX_LENGTH, **{name: str(path) for name, path in paths.items()}}


def _in_one_process(job: dict[str, Any], flags: BenchFlags) -> dict[str, Any]:
    result: dict[str, Any] = {}

    def side(name: str, python: Path | str = sys.executable) -> AbstractContextManager[Process]:
        return started(python, "bench.served", {**job, "side": name})

    with side("tagger") as tagger, side("peer", flags.peer_python) as peer:
        difference = float(np.abs(np.subtract(tagger.ask("scores"), peer.ask("scores"))).max())
        if difference > _SAME_MODEL_TOLERANCE:
            raise UserError(f"The peer's scores are {difference:.2f} off. Make export_peer.py the run's model.")
        result["largest_scores_difference"] = difference
        for kind, texts in job["texts"].items():
            log.info("Serving %s.", kind)
            size, side_by_side = best_setting(peer, kind, _BATCH_SIZES[kind])
            seconds = in_turns({"core_tf": tagger, "onnxruntime": peer}, flags.repeats, "tag", kind)
            rates = {name: len(texts) / statistics.median(times) for name, times in seconds.items()}
            result[kind] = {"texts_per_second": rates, "seconds": seconds, "peer_batch_size": size}
            result[kind] |= {"peer_side_by_side": side_by_side, "vs_onnxruntime": times_faster(*seconds.values())}
        with side("saved_model") as saved_model:
            sides = {"core_tf": tagger, "onnxruntime": peer, "saved_model": saved_model}
            seconds = in_turns(sides, flags.repeats, "latency")
    result["one_text_seconds"] = {name: statistics.median(times) for name, times in seconds.items()}
    result["one_text_vs_saved_model"] = times_faster(seconds["core_tf"], seconds["saved_model"])
    return result


def best_setting(peer: Process, kind: str, batch_sizes: tuple[int, ...]) -> tuple[int, bool]:
    """Finds the peer's quickest batch size and use of the cores for that kind of text, and leaves it with them."""

    def timed(setting: tuple[int, bool]) -> float:
        peer.ask("configure", *setting)
        return min(peer.ask("tag", kind) for _ in range(2))

    best = min(itertools.product(batch_sizes, (False, True)), key=timed)
    peer.ask("configure", *best)
    return best


def _from_the_start(job: dict[str, Any], repeats: int) -> dict[str, Any]:
    """Times `core-tf predict` from its start to its answer for one text, with the run and with the export."""
    flags = {"run_dir": job["run"], "model_dir": job["tagger"]}
    turns = [
        {flag: _first_answer(f"--{flag}={path}", job["one_text"]) for flag, path in flags.items()}
        for _ in range(repeats)
    ]
    result: dict[str, Any] = {}
    for index, name in enumerate(("startup_seconds", "peak_bytes")):
        result[name] = {flag: statistics.median(turn[flag][index] for turn in turns) for flag in flags}
    return result


def _first_answer(model_flag: str, text: str) -> tuple[float, int]:
    """Gives the seconds until the answer, and the process's peak memory in bytes."""
    start, command = time.perf_counter(), [sys.executable, "-m", "core_tf", "predict", model_flag]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin and process.stdout
        with process.stdin:
            print(json.dumps({"text": text}), file=process.stdin)
        if not process.stdout.readline():
            raise UserError(f"{command} gave no answer; its messages are above.")
        seconds = time.perf_counter() - start
        return seconds, os.wait4(process.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _core_tf(*arguments: str) -> str:
    return _output_of(sys.executable, "-m", "core_tf", *arguments)


def _output_of(*command: Path | str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"{' '.join(map(str, command))} failed: {done.stderr[-1000:]}")
    return done.stdout
