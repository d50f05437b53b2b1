"""Times each verb and each Python interface, on real texts under made-up labels, with little training."""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from core_tf.errors import UserError
from core_tf.files import read_json, write_json
from experiments.bench.commands import seconds
from experiments.bench.options import BenchFlags
from experiments.load import post_texts, served
from experiments.markdown import markdown_table

_LABELS_A_ROW, _ASKED_TEXTS = 3, 2000
_DATA, _ASKED = "rows.jsonl", "asked.json"
_ESTIMATOR = "import core_tf, json, sys; core_tf.CoreClassifier.load(sys.argv[1]).predict(json.load(open(sys.argv[2])))"


def measure(texts: dict[str, list[str]], flags: BenchFlags) -> dict[str, dict[str, list[float]]]:
    """Gives each case's seconds and peak gigabytes, by what was timed."""
    results = {}
    for case in flags.cases:
        kind, rows, labels = case.split("-")
        with tempfile.TemporaryDirectory() as scratch:
            with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts at its parent's, which must stay small.
                pool.submit(_write_files, Path(scratch), texts[kind], int(rows), int(labels)).result()
            results[case] = _case(Path(scratch), flags)
    return results


def table(results: dict[str, dict[str, list[float]]]) -> str:
    timed = next(iter(results.values()))
    rows = [
        [name, *(", ".join(map("{:.1f} {}".format, case[name], ("s", "GB"))) for case in results.values())]
        for name in timed
    ]
    return markdown_table(["Texts, rows and labels", *results], rows)


def made_up_rows(texts: list[str], count: int, labels: int) -> list[dict[str, Any]]:
    """Joins halves of two texts. A label is a frequent pair of words, and a row has the least used of its own."""
    draws = random.Random(0)
    halves = ((draws.choice(texts).split(), draws.choice(texts).split()) for _ in range(count))
    rows = [first[: len(first) // 2] + second[len(second) // 2 :] for first, second in halves]
    pairs = [
        sorted({f"{a} {b}" for a, b in zip(row, row[1:]) if (a + b).isalpha() and (a + b).islower()}) for row in rows
    ]
    uses = dict.fromkeys(dict(Counter(pair for own in pairs for pair in own).most_common(labels)), 0)
    records = []
    for row, own in zip(rows, pairs):
        chosen = sorted(filter(uses.__contains__, own), key=uses.__getitem__)[:_LABELS_A_ROW]
        uses.update({label: uses[label] + 1 for label in chosen})
        records.append({"text": " ".join(row), "labels": chosen})
    return records


def _write_files(folder: Path, texts: list[str], count: int, labels: int) -> None:
    rows = made_up_rows(texts, count, labels)
    (folder / _DATA).write_text("".join(json.dumps(row) + "\n" for row in rows))
    write_json(folder / _ASKED, [row["text"] for row in rows[:_ASKED_TEXTS]])


def _case(folder: Path, flags: BenchFlags) -> dict[str, list[float]]:
    data, asked, run, model = (folder / name for name in (_DATA, _ASKED, "run", "model"))
    verbs = {
        "inspect": [f"--data={data}"],
        "train": [f"--train={data}", f"--run_dir={run}", *flags.train_flags],
        **{verb: [f"--run_dir={run}"] for verb in ("evaluate", "tune", "report")},
        "review": [f"--run_dir={run}", f"--data={data}"],
        "explain": [f"--run_dir={run}", f"--data={asked}"],
        "predict --run_dir": [f"--run_dir={run}", f"--data={asked}"],
        "export --to=onnx --int8": [f"--run_dir={run}", f"--export_dir={model}", "--to=onnx", "--int8"],
        "predict --model_dir": [f"--model_dir={model}", f"--data={asked}"],
        "drift": [f"--model_dir={model}", f"--data={asked}"],
    }
    results = {name: _process("-m", "core_tf", name.split()[0], *own) for name, own in verbs.items()}
    results["CoreClassifier"] = _process("-c", _ESTIMATOR, str(run), str(asked))
    results["Tagger"] = _process("-c", _ESTIMATOR.replace("CoreClassifier.load", "Tagger"), str(model), str(asked))
    with served(model) as url:
        results["POST /tag"] = [seconds(lambda: post_texts(url, read_json(asked)))]
    return results


def _process(*arguments: str) -> list[float]:
    """Runs Python, and gives its seconds and its peak gigabytes."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise UserError(f"{' '.join(arguments)} failed; its messages are above.")
    return [time.perf_counter() - started, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)]
