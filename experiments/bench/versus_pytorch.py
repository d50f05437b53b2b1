"""Times training and prediction beside PyTorch's, after finding PyTorch's best settings."""

from __future__ import annotations

import itertools
import logging
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from core_tf.encoders.bert.architecture import BertConfig
from core_tf.encoders.sources import download, hugging_face
from core_tf.encoders.sources.hugging_face_tokenizer import read_tokenizer
from core_tf.errors import UserError
from core_tf.flags import parse
from core_tf.models.options import ModelOptions
from core_tf.recipes import RecipeOptions
from core_tf.runs.settings import TrainingOptions
from experiments.bench.contender import Batches, Model
from experiments.bench.options import BenchFlags, Workload
from experiments.bench.processes import Process, in_turns, ratio_interval, started, times_faster

log = logging.getLogger("core_tf.bench")
_GPU_SCALE = 20
_MICRO_BATCH_TOKENS = (320, 640, 1280, 2560, 5120, 10240)  # From one of the longest texts to a whole batch.
CORE = Model("core", max_length=320, crop=320, attention_dropout=0.1)


class Setting(NamedTuple):
    micro_batch_tokens: int
    side_by_side: bool
    compiled: bool = False


def english() -> Model:
    """Gives the model of `--recipe=english`."""
    flags = parse(["--recipe=english"], (RecipeOptions, ModelOptions, TrainingOptions))
    return Model(flags["model"], flags["max_length"], flags["crop"], flags["attention_dropout"])


def measure(model: Model, workload: Workload, texts: list[str], flags: BenchFlags) -> dict[str, Any]:
    """Gives the figures of float32; under `bfloat16` those of bfloat16; and the ratios of each side's best."""
    scale = _GPU_SCALE if Path("/dev/nvidia0").exists() else 1
    folder = download.hugging_face_folder(workload.encoder)
    ids = dict(zip(texts, read_tokenizer(folder).encode(texts, model.max_length)[0]))
    texts = sorted(texts, key=lambda text: len(ids[text]))  # As `train` and `predict` do, so that little is padding.
    job: dict[str, Any] = {
        "encoder": str(folder),
        "model": model,
        "train": _spread_batches(texts, workload.train_batches * scale, workload.batch_size),
        "predict": _spread_batches(texts, workload.predict_batches * scale, workload.batch_size),
        "one_text": [texts[len(texts) // 2]],
        "compared": [batch[0] for batch in _spread_batches(texts, 4, 1)],
        "all": texts[:: len(texts) // 2000 + 1],
    }
    job["all"] += sum(job["train"] + job["predict"], [])
    result = {"encoder": workload.encoder, **_measure_precision({**job, "precision": "float32"}, flags)}
    is_timed = result["has_bfloat16"] if flags.bfloat16 is None else flags.bfloat16
    result["bfloat16"] = _measure_precision({**job, "precision": "bfloat16"}, flags) if is_timed else None
    for task in ("train", "predict"):
        ours, theirs = (
            max(filter(None, (result, result["bfloat16"])), key=lambda each: each["sides"][name][f"{task}_flops"])
            for name in ("core_tf", "pytorch")
        )
        seconds = ours["seconds"][task]["core_tf"], theirs["seconds"][task]["pytorch"]
        result[f"{task}_vs_best_pytorch"] = times_faster(*seconds)
        result[f"{task}_vs_best_pytorch_interval"] = ratio_interval(*seconds)
    return result


def _measure_precision(job: dict[str, Any], flags: BenchFlags) -> dict[str, Any]:
    seconds: dict[str, dict[str, list[float]]] = {}
    sides: dict[str, dict[str, float]] = {"core_tf": {}, "pytorch": {}}
    result: dict[str, Any] = {"sides": sides, "seconds": seconds}
    for task, commands in (("predict", ("predict", "latency")), ("train", ("train",))):
        log.info("%s in %s.", task, job["precision"])
        tried = _try_settings(job, task, flags)
        best = min(tried, key=tried.__getitem__)
        result[f"{task}_pytorch_setting"] = best._asdict()
        result[f"{task}_pytorch_tried"] = [{**setting._asdict(), "seconds": time} for setting, time in tried.items()]
        # New processes, so that each task has its own peak.
        with (
            started(sys.executable, "bench.run_product", job) as product,
            started(flags.peer_python, "bench.peer", job) as peer,
        ):
            processes = {"core_tf": product, "pytorch": peer}
            if bool(product.gpu) != bool(peer.gpu):
                raise UserError(
                    f"Only one side found the GPU (core-tf: {product.gpu}; PyTorch: {peer.gpu}). Mend CUDA."
                )
            if task == "predict":
                ours, theirs = product.ask("outputs"), peer.ask("outputs")
                result |= {"device": product.gpu[0] if product.gpu else "CPU", "has_bfloat16": product.ask("bfloat16")}
            _configure(peer, best, task)
            seconds |= {
                command: in_turns(processes, flags.repeats, command, until_settled=command == task)
                for command in commands
            }
            for name, process in processes.items():
                sides[name] |= {f"{task}_peak_bytes": process.ask("memory"), "startup_seconds": process.startup_seconds}
                if task == "predict":
                    sides[name]["matmul_flops"] = process.ask("multiply")

    model, lengths = job["model"], dict(zip(job["all"], map(len, ours["ids"])))
    for task, passes, most in (("train", 3, model.crop), ("predict", 1, model.max_length)):
        timed = [min(lengths[text], most) + model.added_tokens for batch in job[task] for text in batch]
        work = passes * _forward_flops(timed, Path(job["encoder"]))
        for name, side in sides.items():
            typical = statistics.median(seconds[task][name])
            side |= {f"{task}_docs_per_second": len(timed) / typical, f"{task}_flops": work / typical}
            side["latency_seconds"] = statistics.median(seconds["latency"][name])
        result[f"{task}_vs_pytorch"] = times_faster(*seconds[task].values())
    result["texts_with_other_ids"] = sum(a != b for a, b in zip(ours["ids"], theirs["ids"]))
    for name in ("states", "scores"):
        result[f"largest_{name}_difference"] = float(np.abs(np.subtract(ours[name], theirs[name])).max())
    return result


def _try_settings(job: dict[str, Any], task: str, flags: BenchFlags) -> dict[Setting, float]:
    """Times PyTorch with each size of micro-batch, alone and side by side, and then compiled with the best."""
    with started(flags.peer_python, "bench.peer", job) as peer:

        def timed(setting: Setting, turns: int) -> float:
            _configure(peer, setting, task)
            return min(peer.ask(task) for _ in range(turns))

        settings = [Setting(*each) for each in itertools.product(_MICRO_BATCH_TOKENS, (True, False))]
        timed(settings[-1], turns=1)  # Warms up, and gives the allocator all the pages that any size needs.
        tried = {setting: timed(setting, turns=1) for setting in settings}
        tried |= {setting: timed(setting, turns=2) for setting in sorted(tried, key=tried.__getitem__)[:3]}
        if flags.compile:
            compiled = min(tried, key=tried.__getitem__)._replace(compiled=True)
            tried[compiled] = timed(compiled, turns=2)
    return tried


def _configure(peer: Process, setting: Setting, task: str) -> None:
    if setting.compiled:  # The first turn compiles, which two threads cannot do at once.
        peer.ask("configure", *setting._replace(side_by_side=False))
        peer.ask(task)
    peer.ask("configure", *setting._replace(compiled=False))  # Compiled blocks stay so.


def _spread_batches(texts: list[str], count: int, size: int) -> Batches:
    """Neighbours in length, from evenly spaced quantiles: the batches that sorting the whole file gives."""
    starts = (max(int((index + 0.5) / count * (len(texts) - size)), 0) for index in range(count))
    return [[texts[(start + offset) % len(texts)] for offset in range(size)] for start in starts]


def _forward_flops(lengths: list[int], folder: Path) -> float:
    """The encoder's matrix products on real tokens; padding earns nothing."""
    config = hugging_face.read_config(folder)
    assert isinstance(config, BertConfig)
    hidden, inner = config.hidden_size, config.intermediate_size
    return config.num_layers * sum(2 * n * (4 * hidden**2 + 2 * hidden * inner) + 4 * n**2 * hidden for n in lengths)
