"""Trains a model into a run folder. The same command again resumes it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from core_tf.cli.common import Values
from core_tf.cli.console import print_json
from core_tf.data.reading.options import ReadOptions
from core_tf.data.splitting.options import PrepareOptions
from core_tf.errors import UserError
from core_tf.models import families
from core_tf.options import REQUIRED, Options, option
from core_tf.runs.settings import SHARED_OPTIONS, TrainingOptions

if TYPE_CHECKING:
    from core_tf.data.splitting.prepare import Dataset
    from core_tf.runs.folder import RunFolder


@dataclass(frozen=True)
class TrainFlags(Options):
    """Files"""

    run_dir: Path = option(REQUIRED, "The folder for everything that the run makes.")
    train: Path | None = option(
        None, "A file of labelled texts, or several separated by commas. With --labels it may be left out."
    )
    val: Path | None = option(None, "Labelled texts to choose the checkpoint by; else some are held out.")


@dataclass(frozen=True)
class DryRunFlags(Options):
    """Planning"""

    dry_run: bool = option(False, "Print the settings with their sources, the labels, rows and steps; write nothing.")


RECIPE_OPTIONS = (*SHARED_OPTIONS, ReadOptions)
OPTIONS = (TrainFlags, DryRunFlags, *RECIPE_OPTIONS)
FLAGS_APART = {"The paper's other systems": families.baselines_flags()}
COMMON_FLAGS = (
    *("run_dir", "train", "val", "dry_run", "recipe", "model", "encoder", "max_length"),
    *("epochs", "minutes", "batch_size", "learning_rate", "seed", "init_from", "teacher"),
    *("labels", "label_map", "date_column", "group_column", "unjudged", "text_columns", "label_columns"),
)


def run(values: Values) -> None:
    if DryRunFlags.from_values(values).dry_run:
        from core_tf.training.dry_run import describe
        from core_tf.training.pipeline import plan_training

        print_json(describe(*plan_training(*_inputs(values))))
    elif best := train_from_files(values):
        print_json({"run_dir": str(values["run_dir"]), "best": best, **_beside_teacher(values)})


def train_from_files(values: Values) -> dict[str, Any] | None:
    """Trains, and gives the validation of the published model; or None, on a worker that is not the chief."""
    from core_tf.training.pipeline import train

    best = train(*_inputs(values)).best
    return best.to_json() if best else None


def _beside_teacher(values: Values) -> dict[str, Any]:
    if not values.get("teacher"):
        return {}
    from core_tf.reporting.student import compare_with_teacher

    return {"teacher": compare_with_teacher(values["run_dir"], values["teacher"])}


def _inputs(values: Values) -> tuple[Values, Dataset, RunFolder]:
    from core_tf.data.reading.training_files import split_paths
    from core_tf.data.splitting.prepare import prepare_files
    from core_tf.runs.folder import RunFolder
    from core_tf.training.resolve.plan import as_resumed, earlier_labels
    from core_tf.training.students.teacher import Teacher

    files = TrainFlags.from_values(values)
    values = as_resumed(values, run := RunFolder(files.run_dir))
    reading, preparing = ReadOptions.from_values(values), PrepareOptions.from_values(values)
    if TrainingOptions.from_values(values).teacher:
        return values, Teacher(values).read_files(split_paths(files.train), files.val, reading), run
    if not (files.train or values.get("labels")):
        raise UserError("--train is required: a file of labelled texts. With none yet, give --labels.")
    if files.val and not files.train:
        raise UserError("Without --train there is nothing for --val to choose. Use its rows in `core-tf tune --data`.")
    remembered = run.manifest.reading if run.has_progress else None
    paths, earlier = split_paths(files.train), earlier_labels(values, run)
    data = prepare_files(paths, files.val, reading, preparing, earlier, remembered)
    return values, data, run
