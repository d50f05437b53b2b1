"""Blanks the most frequent labels on most rows of a sheet, and measures their recall beside a fully judged run's."""

from __future__ import annotations

import csv
import json
import random
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli.common import Values
from core_tf.cli.console import print_json
from core_tf.cli.main import run_script
from core_tf.data.labels.label_set import count_labels
from core_tf.data.labels.targets import Targets
from core_tf.data.reading.reader import read_examples
from core_tf.evaluation.metrics import micro_f1, precision_recall_f1
from core_tf.files import text_output
from core_tf.options import REQUIRED, Options, option
from experiments.labelling.common import SimulationFlags, verb


@dataclass(frozen=True)
class BlankFlags(Options):
    """Blanks"""

    val: Path = option(REQUIRED, "Validation rows, which get blanks in the same way.")
    score_on: Path = option(REQUIRED, "Fully judged test rows.")
    blank_labels: int = option(5, "How many of the most frequent labels get blanks.", at_least=1)
    share: float = option(0.8, "The share of rows on which they are blank.", above=0, below=1)


OPTIONS = (SimulationFlags, BlankFlags)


def run(values: Values) -> None:
    simulation, flags = SimulationFlags.from_values(values), BlankFlags.from_values(values)
    names = list(count_labels(read_examples(simulation.data)))
    blanked, result = names[: flags.blank_labels], {}
    for way, share, reading in (
        ("judged", 0, ()),
        ("unjudged", flags.share, ()),
        ("as_no", flags.share, ("--blanks=no",)),
    ):
        scores = []
        for seed in range(simulation.seeds):
            folder = simulation.work_dir / f"{way}-{seed}"
            files = [
                f"--{split}={_write_sheet(folder / f'{split}.csv', source, names, blanked, share, seed)}"
                for split, source in (("train", simulation.data), ("val", flags.val))
            ]
            verb("train", *files, f"--run_dir={folder / 'run'}", f"--seed={seed}", *reading, *simulation.train_flags)
            scores.append(_score(folder / "run", flags.score_on, names, len(blanked)))
        result[way] = {name: statistics.mean(each[name] for each in scores) for name in scores[0]}
    print_json({"blanked": blanked, **result})


def _write_sheet(
    path: Path, source: Path, names: Sequence[str], blanked: Sequence[str], share: float, seed: int
) -> Path:
    examples = read_examples(source)
    old = set(random.Random(seed).sample(range(len(examples)), round(share * len(examples))))
    with text_output(path) as file:
        writer = csv.writer(file)
        writer.writerow(["text", *names])
        for row, example in enumerate(examples):
            marks = ("" if row in old and name in blanked else int(name in example.labels) for name in names)
            writer.writerow([example.text, *marks])
    return path


def _score(run_dir: Path, data: Path, names: Sequence[str], blanked: int) -> dict[str, float]:
    """Gives the precision and the recall of the first `blanked` labels, and the micro-F1 of all."""
    examples = read_examples(data)
    answers = map(json.loads, verb("predict", f"--run_dir={run_dir}", f"--data={data}").splitlines())
    answered = [example._replace(labels=answer["labels"]) for example, answer in zip(examples, answers)]
    truth, predicted = Targets.of(examples, names).truth, Targets.of(answered, names).truth
    precision, recall, _ = precision_recall_f1(
        *(own[:, :blanked].sum() for own in (truth & predicted, predicted, truth))
    )
    return {"precision": float(precision), "recall": float(recall), "micro_f1": micro_f1(truth, predicted)}


if __name__ == "__main__":
    run_script(sys.modules[__name__])
