"""Trains on AAPD or RCV1, scores the test split beside the paper's row, and exports. Run it again to resume."""

from __future__ import annotations

import gc
import hashlib
import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf.cli import evaluate, train
from core_tf.cli.common import Values, open_run
from core_tf.cli.main import run_script
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.reader import read_examples
from core_tf.encoders.sources.download import hub_folder
from core_tf.errors import UserError
from core_tf.files import read_json, text_output, write_json
from core_tf.flags import changed
from core_tf.models.families import foreign_flags
from core_tf.options import Options, option
from core_tf.runs.folder import RunFolder
from experiments import paper
from experiments.datasets import DataFlags, find_dataset
from experiments.memory import describe_peak_memory
from experiments.reproduction_report import CONTROLS, describe_gains, report, score_table

log = logging.getLogger("core_tf.reproduce")


@dataclass(frozen=True)
class ReproduceFlags(Options):
    """Reproduction"""

    run_dir: Path | None = option(
        None, "The run folder; runs/aapd or runs/rcv1, or a name made from what departs from it."
    )
    controls: bool = option(False, "Also train bert and bert_mean by the same recipe, and compare CORE with each.")


OPTIONS = (DataFlags, ReproduceFlags, *train.RECIPE_OPTIONS)


def run(values: Values) -> None:
    dataset = find_dataset(DataFlags.from_values(values).dataset, values.get("data_dir"))
    files = dataset.files
    read_examples(files["test"], ReadOptions.from_values(values))  # A fault in it must not wait for the end.
    reasons = dataset.departures + paper.departures(dataset.name, values)
    run_dir = values.get("run_dir") or _default_run_dir(dataset.name, reasons, values)
    if reasons:
        log.warning("This is not the reproduction: %s.", "; ".join(reasons))
    log.info("The run folder is %s.", run_dir)
    values = changed(values, train=files["train"], val=files["val"], data=files["test"], run_dir=run_dir)
    values = with_reachable_encoder(values)
    is_chief = train.train_from_files(values)
    controls = {name: _train_control(name, values) for name in CONTROLS if values.get("controls")}
    if not is_chief:
        return  # The chief worker does the rest.

    scoring, record = {**values, "threshold": 0.5}, run_dir / "reproduction.json"
    ours = evaluate.evaluate(scoring)
    comparisons = {name: evaluate.evaluate({**scoring, "against": path})["against"] for name, path in controls.items()}
    comparisons = comparisons or _earlier_comparisons(record, ours)
    verdict = paper.verdict(dataset.name, ours["micro_f1"], ours["micro_f1_interval"], reasons)
    result = {"ours": ours, "paper": paper.reported(dataset.name, "CORE"), "verdict": verdict, "controls": comparisons}
    write_json(record, result)
    print(score_table(dataset, ours), verdict, describe_gains(dataset, comparisons), sep="\n\n", flush=True)

    from core_tf.compute.devices import Compute
    from core_tf.export.saved_model import export

    folder, page = open_run(values), run_dir / "reproduction.md"
    with text_output(page) as file:  # Before the export, which may fail.
        file.write(report(folder, dataset, result, Compute(folder.settings.compute).describe()))
    print(f"Exported to {export(folder, run_dir / 'export')}.")
    print(describe_peak_memory())
    print(f"{page} sums up the run, ready to paste into a bug report.")


def with_reachable_encoder(values: Values) -> Values:
    """Puts Hugging Face's copy of BERT-base in place of the Hub's, if that cannot be fetched or the run began so."""
    if values.get("encoder") != paper.HUB_BERT_BASE:
        return values
    if (run_dir := values.get("run_dir")) and (run_dir / "run.json").exists():
        if (encoder := RunFolder(run_dir).settings.model.encoder) not in paper.SAME_WEIGHTS:
            return values
        log.info("This run began with %s from Hugging Face, and keeps it.", encoder)
        return changed(values, encoder=encoder)
    try:
        hub_folder(paper.HUB_BERT_BASE)
        return values
    except UserError as error:
        if os.environ.get("TF_CONFIG"):  # Another worker may reach the Hub, and all must build the same network.
            raise
        log.warning(
            "The TF Hub cannot be reached (%s). Going on with the same weights from Hugging Face, %s.",
            error.__cause__ or error,
            paper.HUGGING_FACE_BERT_BASE,
        )
        return changed(values, encoder=paper.HUGGING_FACE_BERT_BASE)


def _train_control(model: str, values: Values) -> Path:
    """Trains another model with the run's data, recipe and seed, inside the run's folder."""
    folder = values["run_dir"] / "controls" / model
    log.info("Training the control, %s, in %s.", model, folder)
    gc.collect()  # Cycles of references hold the last network in the GPU's memory.
    usable = {name: value for name, value in values.items() if name not in foreign_flags(model)}
    train.train_from_files({**usable, "model": model, "run_dir": folder})
    return folder


def _earlier_comparisons(record: Path, ours: dict[str, Any]) -> dict[str, Any]:
    """Keeps what an earlier command found with --controls, unless the run's score has changed since."""
    earlier = read_json(record).get("controls", {}) if record.exists() else {}
    return {name: each for name, each in earlier.items() if each["own_micro_f1"] == ours["micro_f1"]}


def _default_run_dir(name: str, reasons: list[str], values: Values) -> Path:
    """A trial gets a folder of its own, so that the real run never resumes from it."""
    if reasons:
        name += "-trial-" + hashlib.sha256(repr([reasons, values.get("data_dir")]).encode()).hexdigest()[:8]
    if values.get("seed"):
        name += f"-seed{values['seed']}"
    return Path("runs") / name


if __name__ == "__main__":
    run_script(sys.modules[__name__])
