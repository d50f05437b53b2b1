"""One short Markdown page on a finished reproduction, to paste into a bug report."""

from __future__ import annotations

import math
import os
import platform
from collections.abc import Mapping, Sequence
from typing import Any

import cpuinfo

from core_tf.runs.folder import RunFolder
from core_tf.runs.validation import selection_score
from experiments import paper
from experiments.datasets import Dataset
from experiments.markdown import markdown_table

# Each control, and what a lead over it shows.
CONTROLS = {
    "bert": "the gain that the paper reports",
    "bert_mean": "the gain from the label tokens and the attention, beyond that of mean pooling",
}
_MOST_CURVE_ROWS = 20
_SETTINGS = (
    *("model", "encoder", "tuned_encoder", "attention", "window", "max_length", "batch_size", "length_buckets"),
    *("learning_rate", "layer_decay", "warmup", "epochs", "max_steps", "patience", "independent_dropout"),
    *("precision", "xla", "micro_batch_tokens", "seed"),
)


def report(run: RunFolder, dataset: Dataset, result: Mapping[str, Any], devices: str) -> str:
    """Writes the page. `result` is what reproduction.json holds."""
    ours = result["ours"]
    manifest, history = run.manifest, run.read_history()
    rows = {name: split["rows"] for name, split in manifest.data.items() if name != "test"} | {"test": ours["rows"]}
    versions = {"Python": platform.python_version(), **manifest.packages}
    settings = [f"--{name}={value}" for name in _SETTINGS if (value := run.settings.values()[name]) is not None]
    hours, starts = training_hours(run)
    facts = {
        "Data": f"{dataset.title}: " + ", ".join(f"{count:,} {name}" for name, count in rows.items()),
        "Devices": devices,
        "Host": f"{cpuinfo.get_cpu_info().get('brand_raw')}, {os.cpu_count()} cores, {platform.platform()}",
        "Versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
        "Settings": f"`{' '.join(settings)}`",
        "Hours": f"{hours:.2f} for {history[-1]['step']:,} steps" + (f", over {starts} starts" if starts > 1 else ""),
    }
    if run.settings.model.encoder in paper.SAME_WEIGHTS:
        facts["Encoder"] = (
            "from Hugging Face, which holds the same weights as the TF Hub. A run takes them from there when the Hub "
            "cannot be reached, or when `ENCODER=` asks for it"
        )
    if revision := manifest.encoder.get("revision"):
        facts["The encoder's revision"] = revision
    low, high = ours["micro_f1_interval"]
    parts = [
        f"# CORE on {dataset.title}",
        result["verdict"],
        score_table(dataset, ours),
        f"On the test split, at a threshold of 0.5. This run's micro-F1 has a 95% interval of {low:.4f} to {high:.4f}, "
        "by resampling the rows; other seeds would add to it.",
        describe_gains(dataset, result["controls"]),
        "\n".join(f"- **{name}:** {fact}" for name, fact in facts.items()),
        _curve(history),
    ]
    return "\n\n".join(parts) + "\n"


def score_table(dataset: Dataset, ours: Mapping[str, Any]) -> str:
    """Sets our scores above the paper's."""
    title, names = paper.DATASETS[dataset.name].title, list(paper.reported(dataset.name, "CORE"))
    rows = {"This run": ours}
    rows |= {f"Paper ({model}, {title})": paper.reported(dataset.name, model) for model in ("CORE", "BERT")}
    cells = [[key, *("" if row[name] is None else f"{row[name]:.4f}" for name in names)] for key, row in rows.items()]
    return markdown_table(["", *names], cells)


def describe_gains(dataset: Dataset, comparisons: Mapping[str, Mapping[str, Any]]) -> str:
    """Says how the run compares with each control, by `evaluate --against`; or else how to find out."""
    if not comparisons:
        return (
            f"To measure CORE's gain, run `make reproduce-gain DATASET={dataset.name}` with the same variables. It "
            "also trains `bert` and `bert_mean` by this recipe, and compares CORE with each on the same test rows."
        )
    lines = []
    for control, comparison in comparisons.items():
        low, high = comparison["interval"]
        finding = "is ahead of" if low > 0 else "is behind" if high < 0 else "cannot be told from"
        lines.append(
            f"- **This run {finding} `{control}`**, whose micro-F1 is {comparison['micro_f1']:.4f}. The difference is "
            f"{comparison['difference']:+.4f}, with a 95% interval of {low:+.4f} to {high:+.4f}. It measures "
            f"{CONTROLS[control]}."
        )
    return "\n".join(lines) + (
        "\n\nThe controls have the same data, recipe and seed. Each interval resamples the same test rows for both "
        "systems, and leaves out how much seeds differ."
    )


def training_hours(run: RunFolder) -> tuple[float, int]:
    """Gives the hours of training and validation, and how often it was started.

    Each start has a file of TensorBoard events, which outlasts even a kill. The pauses between them do not count.
    """
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    files = sorted(run.tensorboard.glob("events.*"))
    times = [[event.wall_time for event in LegacyEventFileLoader(str(path)).Load()] for path in files]
    return sum(max(own) - min(own) for own in times if own) / 3600, len(files)


def _curve(history: Sequence[Mapping[str, Any]]) -> str:
    """Lists the validations; of many, evenly spaced ones with the best and the last."""
    best, every = max(history, key=selection_score), math.ceil(len(history) / _MOST_CURVE_ROWS)
    shown = [record for place, record in enumerate(history) if place % every == 0 or record in (best, history[-1])]
    forms = ("{epoch:.1f}", "{step}", "{train_loss:.3f}", "{val_loss:.3f}", "{val_micro_f1:.4f}")
    rows = [[*(form.format(**record) for form in forms), "kept" if record is best else ""] for record in shown]
    return markdown_table(["Epoch", "Step", "Training loss", "Validation loss", "Validation micro-F1", ""], rows)
