"""Rehearses `reproduce` for a few steps, and prints the memory and the hours that it will take."""

from __future__ import annotations

import dataclasses
import os
import sys
import tempfile
from pathlib import Path

from core_tf.cli import train
from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.reader import read_examples
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import prepare
from core_tf.flags import changed
from core_tf.runs.folder import RunFolder
from core_tf.runs.settings import Settings
from core_tf.training.resolve.schedule import Schedule
from experiments import paper
from experiments.datasets import DataFlags, find_dataset
from experiments.memory import describe_peak_memory
from experiments.reproduce import with_reachable_encoder

OPTIONS = (DataFlags, *train.RECIPE_OPTIONS)
_FORWARD_SHARE = 1 / 3  # Of a training step's arithmetic.


def run(values: Values) -> None:
    from core_tf.compute.devices import Compute
    from core_tf.export.saved_model import export
    from core_tf.training import pipeline
    from core_tf.training.fit.shapes import compiles

    settings = Settings.from_values(values)
    os.environ.pop("TF_CONFIG", None)  # It rehearses this machine alone.
    compute = Compute(settings.compute, deterministic=settings.training.deterministic)
    print(f"Devices: {compute.describe()}", flush=True)
    dataset = find_dataset(DataFlags.from_values(values).dataset, values.get("data_dir"))
    files = dataset.files
    rows = {split: read_examples(path, ReadOptions.from_values(values)) for split, path in files.items()}
    print("Data: " + ", ".join(f"{len(examples):,} {split}" for split, examples in rows.items()), flush=True)
    data = prepare(rows["train"], rows["val"], PrepareOptions.from_values(values))

    plan = Schedule([0] * len(data.rows), settings.training)
    is_compiled = compiles(plan.total_steps, settings.model.model, compute)  # As the real run, though this is short.
    # A GPU's steps are timed twenty at a time, and the first twenty also compile.
    rehearsal = {"max_steps": 60 if compute.gpus else 3, "epochs": None, "validation_steps": None, "few_rows": 0}
    rehearsal |= {"xla": True} if is_compiled else {}
    with tempfile.TemporaryDirectory(prefix=".preflight-", dir=".") as scratch:  # On the real run's disk.
        folder = RunFolder(Path(scratch) / "run")
        brief = dataclasses.replace(data, val=data.val[: settings.training.batch_size])
        outcome = pipeline.train(changed(with_reachable_encoder(values), **rehearsal), brief, folder)
        export(folder, Path(scratch) / "export")
    print("Training, validation, a checkpoint and an export all work.", describe_peak_memory(), sep="\n")

    validated_rows = plan.total_steps / plan.validation_steps * len(data.val) + len(rows["test"])
    steps = plan.total_steps + _FORWARD_SHARE * validated_rows / settings.training.batch_size
    hours, usual = steps * outcome.seconds_per_step / 3600, paper.DATASETS[dataset.name]
    print(
        f"The recipe has {plan.total_steps:,} steps of {outcome.seconds_per_step:.2f} s: "
        f"about {hours:.1f} hours with validation."
    )
    if usual.patience and (settings.training.epochs, settings.training.patience) == (usual.epochs, usual.patience):
        likely = hours * usual.likely_epochs / usual.epochs
        print(f"Expect its patience to end it after about {usual.likely_epochs} epochs, or {likely:.1f} hours.")
    if reasons := dataset.departures + paper.departures(dataset.name, values):
        print(f"It is not the reproduction: {'; '.join(reasons)}.")


if __name__ == "__main__":
    run_script(sys.modules[__name__])
