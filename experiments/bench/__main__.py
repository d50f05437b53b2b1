"""Times core-tf beside the same model on PyTorch and on ONNX Runtime, in turns, on the same texts."""

from __future__ import annotations

import logging
import os
import random
import sys
from pathlib import Path
from typing import Any

import cpuinfo

from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.data.reading.reader import stream_texts
from core_tf.errors import UserError
from core_tf.files import write_json
from core_tf.runs.settings import TrainingOptions
from experiments import aapd
from experiments.bench import every_verb, table, versus_onnxruntime, versus_pytorch
from experiments.bench.options import WORKLOADS, BenchFlags

log = logging.getLogger("core_tf.bench")
OPTIONS = (BenchFlags,)


def run(values: Values) -> None:
    flags = BenchFlags.from_values(values)
    texts = _read(flags.data or _aapd_test())
    comments = _read(flags.comments) if flags.comments else _first_words(texts)
    figures: dict[str, Any] = {"machine": f"{cpuinfo.get_cpu_info().get('brand_raw')}, {os.cpu_count()} cores"}
    print(figures["machine"])
    if "verbs" in flags.parts:
        figures["verbs"] = every_verb.measure({"long": texts, "short": comments}, flags)
        print(f"\n{every_verb.table(figures['verbs'])}", flush=True)
    if "serving" in flags.parts:
        serving = versus_onnxruntime.measure(WORKLOADS[flags.encoders[0]], texts, comments, flags)
        print(f"\n{table.serving(serving)}", flush=True)
        figures |= {"serve_vs_onnxruntime": serving["serve_vs_onnxruntime"], "serving": serving}
    if "pytorch" in flags.parts:
        figures |= _versus_pytorch(texts, comments, flags)
    if flags.json:
        write_json(flags.json, figures)


def _versus_pytorch(abstracts: list[str], comments: list[str], flags: BenchFlags) -> dict[str, Any]:
    """The headline is the recipe's lower ratio on the two kinds of text. CORE's rows have their encoders' names."""
    english, workload = versus_pytorch.english(), WORKLOADS[flags.encoders[0]]
    workload = workload._replace(batch_size=TrainingOptions().batch_size, predict_batches=workload.predict_batches // 2)
    more = workload._replace(train_batches=4 * workload.train_batches, predict_batches=8 * workload.predict_batches)
    of_recipe = {"english_abstracts": (english, workload, abstracts), "english_comments": (english, more, comments)}
    of_core = {name: (versus_pytorch.CORE, WORKLOADS[name], abstracts) for name in flags.encoders}
    results = {}
    for name, row in {**of_recipe, **of_core}.items():
        log.info("Timing %s beside PyTorch.", name)
        results[name] = versus_pytorch.measure(*row, flags)
    sides = [side for result in table.by_precision(results).values() for side in result["sides"].values()]
    rate = max(side["matmul_flops"] for side in sides)
    for side in sides:
        side |= {f"{task}_share_of_matmul": side[f"{task}_flops"] / rate for task in ("train", "predict")}
    print(f"\n{rate / 1e9:.0f} GFLOP/s of float32 matrix products\n\n{table.versus_pytorch(results)}")
    keys = [f"{task}_vs_{peer}" for task in ("train", "predict") for peer in ("pytorch", "best_pytorch")]
    headline = {key: min(results[name][key] for name in of_recipe) for key in keys}
    return {**headline, "matmul_flops": rate, **results}


def _read(path: Path) -> list[str]:
    """Gives a file's texts, the shortest first."""
    texts = sorted(filter(None, (example.text for example in stream_texts(path))), key=len)
    if not texts:
        raise UserError(f"{path} has no texts. Give a file of them.")
    return texts


def _first_words(texts: list[str]) -> list[str]:
    generator = random.Random(0)
    return sorted((" ".join(text.split()[: generator.randint(3, 25)]) for text in texts * 3), key=len)


def _aapd_test() -> Path:
    try:
        aapd.download(Path("data/aapd"), blob_ids={"text_test": aapd.GIT_BLOB_IDS["text_test"]})
    except UserError as error:
        raise UserError("AAPD's abstracts did not download. Give BENCH_DATA= a file of texts.") from error
    return Path("data/aapd/text_test")


if __name__ == "__main__":
    run_script(sys.modules[__name__])
