"""Flags and first steps that several verbs share."""

from __future__ import annotations

import dataclasses
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from core_tf import limits
from core_tf.compute.options import ComputeOptions
from core_tf.data.examples import Example
from core_tf.data.options import ReadOptions
from core_tf.errors import UserError
from core_tf.models import families
from core_tf.options import REQUIRED, Options, option

if TYPE_CHECKING:
    from core_tf.evaluation.decision import Decision
    from core_tf.inference.scorer import Scorer
    from core_tf.runs.folder import RunFolder

log = logging.getLogger(__name__)
Values = Mapping[str, Any]


@dataclass(frozen=True)
class RunFlags(Options):
    """Run"""

    run_dir: Path = option(REQUIRED, "The folder that `core-tf train` made.")
    windows: int = option(
        1, "Score a long text in up to this many overlapping windows.", at_least=1, at_most=limits.WINDOWS
    )


@dataclass(frozen=True)
class LabelledDataFlags(Options):
    """Data"""

    data: Path | None = option(None, "A file of labelled texts, instead of the rows that the run held out.")


@dataclass(frozen=True)
class ThresholdFlags(Options):
    """Decision"""

    threshold: float | None = option(None, "One threshold, in place of what the run stores.", at_least=0, at_most=1)


def open_run(values: Values) -> RunFolder:
    from core_tf.runs.folder import RunFolder

    return RunFolder.trained(RunFlags.from_values(values).run_dir)


def labelled_rows(run: RunFolder, values: Values, prefer: str) -> tuple[Sequence[Example], str]:
    """The rows of `--data`, or else held-out ones, and a phrase that says which."""
    from core_tf.data.prepare import relabel
    from core_tf.data.reading import read_examples

    if path := values.get("data"):
        examples = read_examples(path, ReadOptions.from_values(values), remembered=run.reading)
        return relabel(examples, run.manifest.label_map), path.name
    split = prefer if prefer in run.manifest.data else "val"
    source = "the run's held-out test rows" if split == "test" else "the run's validation rows"
    caveat = "" if split == prefer else " They chose the model, so they flatter it: give --data for a fair figure."
    log.info("No --data: using %s (%d).%s", source, run.manifest.data[split]["rows"], caveat)
    return run.held_out(split), source


def unlabelled_rows(run: RunFolder, values: Values) -> Iterator[Example]:
    """From `--data`, or from standard input."""
    from core_tf.data.reading import stream_texts

    path = input_path(values)
    if path is None and sys.stdin.isatty():
        log.info("Reading texts from the keyboard, one on a line. Ctrl-D ends.")
    return stream_texts(path, ReadOptions.from_values(values), run.reading)


@contextmanager
def silenced() -> Iterator[None]:
    """For reading a file a second time, without its notes again."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def input_path(values: Values) -> Path | None:
    return None if values.get("data") == Path("-") else values.get("data")


def decision_for(run: RunFolder, values: Values) -> Decision:
    from core_tf.evaluation.decision import Decision

    threshold, top_k = values.get("threshold"), values.get("top_k")
    if threshold is None and top_k is None:
        return run.decision()
    return dataclasses.replace(Decision.shared(threshold or 0.0, len(run.manifest.labels)), max_labels=top_k)


def check_output(output: Path | None, values: Values) -> None:
    """Before the long work, not after it."""
    if output and output.is_dir():
        raise UserError(f"--output={output} is a folder. Name a file.")
    if output and output.is_file() and "data" in values and output.resolve() == values["data"].resolve():
        raise UserError(f"--output={output} would overwrite the data. Name another file.")


@contextmanager
def scoring(run: RunFolder, values: Values) -> Iterator[Scorer]:
    """Loads TensorFlow and the model; at the end, reports the texts that did not fit."""
    from core_tf.compute.devices import Compute
    from core_tf.compute.failures import explaining_failures
    from core_tf.inference.scorer import Scorer
    from core_tf.runs.loading import load_network

    with explaining_failures():
        foreign = families.foreign_flags(run.settings.model.model) & {"precision", "xla"}
        for name in foreign & values.keys():
            log.warning("--model=%s does not use --%s: ignored.", run.settings.model.model, name)
        compute = Compute(ComputeOptions.from_values({name: values[name] for name in values.keys() - foreign}))
        scorer = Scorer(load_network(run, compute), compute, RunFlags.from_values(values).windows)
        yield scorer
    if scorer.texts_cut:
        log.warning(
            "%d texts were truncated to %d tokens (the run's length is %d). More --windows would read on.",
            scorer.texts_cut,
            scorer.network.sequence.span(scorer.windows),
            scorer.network.sequence.max_length,
        )
