"""Flags and first steps that several verbs share."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from core_tf import limits
from core_tf.compute.options import ComputeOptions
from core_tf.data.examples import Example
from core_tf.data.reading.options import ReadOptions, Schema
from core_tf.data.splitting.options import untagged_option
from core_tf.errors import UserError
from core_tf.options import REQUIRED, Options, option

if TYPE_CHECKING:
    from core_tf.answers.scored import Scored
    from core_tf.inference.run_predictor import RunPredictor
    from core_tf.runs.folder import RunFolder
    from core_tf.serving.predictor import OnnxPredictor

log = logging.getLogger(__name__)
Values = Mapping[str, Any]


@dataclass(frozen=True)
class RunFlags(Options):
    """Run"""

    run_dir: Path = option(REQUIRED, "The folder that `core-tf train` made.")
    windows: int | None = option(
        None,
        "Score a long text in up to this many overlapping windows; else in as many as `tune` did, or in one.",
        at_least=1,
        at_most=limits.WINDOWS,
    )


@dataclass(frozen=True)
class ModelFlags(Options):
    """Model: a run, or an export"""

    run_dir: Path | None = option(None, "The folder that `core-tf train` made.")
    model_dir: Path | None = option(None, "The folder of `export --to=onnx`, for its newest version; or one version.")
    windows: int | None = option(
        None,
        "Score a long text in up to this many overlapping windows; else in as many as the run or the export has.",
        at_least=1,
        at_most=limits.WINDOWS,
    )
    threads: int | None = option(None, "With --model_dir: the cores to score on; else all.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.run_dir and self.model_dir:
            raise UserError("--run_dir and --model_dir both name the model. Give one.")
        if not self.run_dir and not self.model_dir:
            raise UserError("--run_dir is required, the folder that `core-tf train` made; or --model_dir, an export.")
        if self.run_dir and self.threads:
            raise UserError("--threads is only for --model_dir. Leave it out.")


@dataclass(frozen=True)
class LabelledDataFlags(Options):
    """Data"""

    data: Path | None = option(None, "A file of labelled texts, instead of the rows that the run held out.")
    untagged: str | None = untagged_option()


@dataclass(frozen=True)
class ThresholdFlags(Options):
    """Decision"""

    threshold: float | None = option(None, "One threshold, in place of what the run stores.", at_least=0, at_most=1)


@dataclass(frozen=True)
class RestrictionFlags(Options):
    """Restriction (a name that holds a comma goes in double quotes)"""

    only_labels: tuple[str, ...] | None = option(None, "Give no labels but these, separated by commas.")
    without_labels: tuple[str, ...] | None = option(None, "Never give these labels, or their descendants.")


def open_run(values: Values) -> RunFolder:
    from core_tf.runs.folder import RunFolder

    return RunFolder.trained(RunFlags.from_values(values).run_dir)


def open_predictor(values: Values) -> RunPredictor:
    """Opens the model that `--run_dir` has published, with what the flags put in place of its own rule."""
    from core_tf.inference.run_predictor import RunPredictor

    changes: dict[str, Any] = {name: values.get(name) for name in ("windows", "threshold", "top_k")}
    predictor = RunPredictor(open_run(values), ComputeOptions.from_values(values), **changes)
    predictor.warn_if_rule_does_not_fit()
    return predictor


def open_run_or_export(values: Values) -> RunPredictor | OnnxPredictor:
    if "run_dir" in values:
        return open_predictor(values)
    if ComputeOptions.from_values(values) not in (ComputeOptions(), ComputeOptions(xla=False)):
        raise UserError("--precision, --xla and --micro_batch_tokens are only for --run_dir. Leave them out.")
    from core_tf.serving.predictor import OnnxPredictor

    changes = {name: values.get(name) for name in ("threads", "windows", "threshold", "top_k")}
    return OnnxPredictor(values["model_dir"], **changes)


def scored_rows(predictor: RunPredictor, values: Values, prefer: str) -> Scored:
    """Scores the rows of `--data`, or else the run's own: its `test` or `val` rows, as preferred."""
    from core_tf.data.reading.reader import read_examples
    from core_tf.inference.held_out import score_own_rows, score_rows

    if not (path := values.get("data")):
        return score_own_rows(predictor, prefer)
    untagged = values.get("untagged") or predictor.run.untagged
    examples = read_examples(path, ReadOptions.from_values(values), predictor.model.reading, untagged)
    if not predictor.row_uses.trained.is_complete:
        log.info("This run, or one behind it, kept no record of its training rows, so any in %s go unseen.", path.name)
    return score_rows(predictor, predictor.run.labels.applied_to(examples), path.name)


def unlabelled_rows(schema: Schema, values: Values) -> tuple[list[str], Iterator[Example]]:
    """Streams the texts of `--data`, or of standard input. With `--keep_columns` they have their header and cells."""
    from core_tf.data.reading.reader import stream_rows

    path = input_path(values)
    if path is None and sys.stdin.isatty():
        log.info("Reading texts from the keyboard, one on a line. Ctrl-D ends.")
    return stream_rows(path, ReadOptions.from_values(values), schema, bool(values.get("keep_columns")))


@contextmanager
def silenced() -> Iterator[None]:
    """Drops notes and warnings, for reading a file a second time."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def input_path(values: Values) -> Path | None:
    return None if values.get("data") == Path("-") else values.get("data")
