"""Trains a recipe on disjoint samples of a file, with the labels' names, and scores it beside two peers."""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core_tf import flags
from core_tf.cli import train
from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.data.examples import Example
from core_tf.data.labels.label_set import count_labels
from core_tf.data.labels.texts import label_text_rows, label_words
from core_tf.data.reading.reader import read_examples
from core_tf.errors import UserError
from core_tf.options import REQUIRED, Options, option
from core_tf.recipes import RECIPES
from experiments.markdown import markdown_table
from experiments.verbs import ask_peer, records, timed_training, verb, write_rows


@dataclass(frozen=True)
class FewRowsFlags(Options):
    """Samples"""

    train: Path = option(REQUIRED, "Labelled texts in random order. Its first rows are the first sample, and so on.")
    data: Path = option(REQUIRED, "Labelled texts to score on.")
    rows: int = option(60, "Rows in a sample.", at_least=2)
    samples: int = option(3, "How many samples.", at_least=1)
    trained_recipe: str = option("english", "The recipe.", choices=tuple(RECIPES))
    peer_python: Path | None = option(None, "An interpreter with experiments/few_rows/requirements.txt, for SetFit.")
    val: Path | None = option(None, "Labelled texts on which only the peers choose their settings.")


OPTIONS = (FewRowsFlags,)


def run(values: Values) -> None:
    options = FewRowsFlags.from_values(values)
    examples = read_examples(options.train)
    if len(examples) < options.rows * options.samples:
        raise UserError(f"{options.train} has only {len(examples)} rows. Lower --rows or --samples.")
    if options.peer_python and not options.val:
        raise UserError("--peer_python needs --val.")
    results = []
    for first in range(0, options.rows * options.samples, options.rows):
        sample, labels = examples[first : first + options.rows], list(count_labels(examples))
        with tempfile.TemporaryDirectory() as scratch:
            result = _own(sample, labels, options, Path(scratch))
        if options.peer_python:
            result |= _peer(sample, labels, options, 60 * result["Processor minutes"])
        print(json.dumps(result), file=sys.stderr, flush=True)
        results.append(result)
    means = {name: statistics.mean(result[name] for result in results) for name in results[0]}
    named = [*((str(number), result) for number, result in enumerate(results, 1)), ("Mean", means)]
    print(markdown_table(["Sample", *means], [[name, *(f"{x:.3f}" for x in row.values())] for name, row in named]))


def _own(sample: Sequence[Example], labels: Sequence[str], options: FewRowsFlags, folder: Path) -> dict[str, float]:
    rows, names = write_rows(folder / "rows.jsonl", sample), folder / "labels.json"
    names.write_text(json.dumps(labels))
    run_dir, recipe = f"--run_dir={folder / 'run'}", f"--recipe={options.trained_recipe}"
    estimate, minutes = timed_training(recipe, f"--train={rows}", f"--labels={names}", run_dir)
    scored = verb("evaluate", run_dir, f"--data={options.data}")
    return {
        "Micro-F1": scored["micro_f1"],
        "Macro-F1": scored["macro_f1"],
        "Estimate": estimate,
        "Processor minutes": minutes,
    }


def _peer(sample: Sequence[Example], labels: Sequence[str], options: FewRowsFlags, seconds: float) -> dict[str, float]:
    """Gives the peers the same encoder, rows and names, and SetFit the same processor time for each rate."""
    assert options.val and options.peer_python
    names = label_text_rows(label_words(labels, {}))
    task = {
        "encoder": flags.parse([f"--recipe={options.trained_recipe}"], train.RECIPE_OPTIONS)["encoder"],
        "labels": labels,
        "train": records([*sample, *names]),
        "names": records(names),
        "val": records(read_examples(options.val)),
        "test": records(read_examples(options.data)),
        "seconds": seconds,
    }
    return ask_peer(options.peer_python, "experiments.few_rows.peer", task)


if __name__ == "__main__":
    run_script(sys.modules[__name__])
