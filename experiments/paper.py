"""What the paper reports, and how far a run's settings are from it."""

from __future__ import annotations

import csv
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from core_tf.data.splitting.options import PrepareOptions
from core_tf.runs.settings import CaseOptions, Settings

HUB_BERT_BASE = "https://tfhub.dev/tensorflow/bert_en_uncased_L-12_H-768_A-12/4"
HUGGING_FACE_BERT_BASE = "google-bert/bert-base-uncased"
SAME_WEIGHTS = {HUGGING_FACE_BERT_BASE, "bert-base-uncased"}
_EVERY_RUN = {"encoder": HUB_BERT_BASE, "length_buckets": False, "as_written": True}
_NO_CHANGE_OF_METHOD = {"seed", "micro_batch_tokens", "checkpoint_steps", "deterministic", "xla", "tuned_encoder"}
_NO_CHANGE_OF_METHOD |= {"keep_checkpoint", "independent_dropout"}


class Dataset(NamedTuple):
    title: str
    epochs: int  # Our choice: the paper does not say.
    patience: int
    likely_epochs: int  # Until the patience runs out.
    statistics: tuple[float, ...]  # Table 1: documents, labels, words and labels a document.


DATASETS = {
    "aapd": Dataset("AAPD", 20, 4, 12, (55_840, 54, 163.42, 2.41)),
    "rcv1": Dataset("RCV1-V2", 5, 0, 5, (804_414, 103, 123.94, 3.24)),
}


def systems() -> list[str]:
    """Names the paper's systems, in the order of its tables."""
    return list(dict.fromkeys(row["model"] for row in _rows()))


def reported(dataset: str, model: str) -> dict[str, float]:
    """Gives the paper's scores of a system; none for one that it does not have."""
    row = next((row for row in _rows() if (row["dataset"], row["model"]) == (dataset, model)), {})
    return {name: float(value) for name, value in list(row.items())[2:] if value}


def departures(dataset: str, values: Mapping[str, Any]) -> list[str]:
    """The flags by which a run is not the paper's run of CORE."""
    length = {"epochs": DATASETS[dataset].epochs, "patience": DATASETS[dataset].patience}
    paper, given = _resolved({**_EVERY_RUN, **length}), _resolved(values)
    if not given["patience"]:  # To train all the epochs is no departure.
        given["patience"] = paper["patience"]
    if given["encoder"] in SAME_WEIGHTS:
        given["encoder"] = HUB_BERT_BASE
    return [
        f"--{name} is {value}, not {paper[name]}"
        for name, value in given.items()
        if value != paper[name] and name not in _NO_CHANGE_OF_METHOD
    ]


def verdict(dataset: str, micro_f1: float, interval: Sequence[float], reasons: list[str]) -> str:
    """Says whether the run's interval holds the paper's CORE score, its BERT score, both or neither."""
    if reasons:
        return f"This is not the reproduction: {'; '.join(reasons)}."
    low, high = (round(end, 3) for end in interval)  # The paper gives three decimals.
    core, bert = (reported(dataset, model)["micro_f1"] for model in ("CORE", "BERT"))
    of_core, of_bert = f"the paper's CORE score ({core:.3f})", f"the paper's BERT score ({bert:.3f})"
    place = "above" if low > core else "below" if high < bert else "between"
    finding = {
        (True, True): f"both {of_core} and {of_bert}, so this run alone cannot tell CORE from BERT",
        (True, False): f"{of_core} and not {of_bert}, so this run agrees with the paper's CORE",
        (False, True): f"{of_bert} and not {of_core}, so this run falls short of the paper's CORE",
        (False, False): f"neither {of_core} nor {of_bert}: it lies {place} them",
    }[low <= core <= high, low <= bert <= high]
    return f"Micro-F1 is {micro_f1:.4f}. Its 95% interval, {low:.3f} to {high:.3f}, holds {finding}."


def _rows() -> list[dict[str, str]]:
    return list(csv.DictReader(Path(__file__).with_name("paper_results.csv").read_text().splitlines()[1:]))


def _resolved(values: Mapping[str, Any]) -> dict[str, Any]:
    resolved = Settings.from_values(values).values() | {"few_rows": CaseOptions.from_values(values).few_rows}
    return resolved | dataclasses.asdict(PrepareOptions.from_values(values))
