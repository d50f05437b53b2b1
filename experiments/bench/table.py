"""The benchmark's figures as text."""

from __future__ import annotations

from typing import Any

from experiments.markdown import markdown_table

_ROWS = {
    "Training, documents a second": ("train_docs_per_second", 1, ".2f"),
    "Prediction, documents a second": ("predict_docs_per_second", 1, ".1f"),
    "One text, ms": ("latency_seconds", 1e3, ".0f"),
    "Peak memory in training, GB": ("train_peak_bytes", 1e-9, ".2f"),
    "Peak memory in prediction, GB": ("predict_peak_bytes", 1e-9, ".2f"),
    "Start to first answer, s": ("startup_seconds", 1, ".1f"),
    "Share of the matrix rate in training": ("train_share_of_matmul", 1, ".0%"),
    "Share of the matrix rate in prediction": ("predict_share_of_matmul", 1, ".0%"),
}


def table(results: dict[str, dict[str, Any]]) -> str:
    sides = {
        f"{name}, {side}": figures for name, result in results.items() for side, figures in result["sides"].items()
    }
    rows = [
        [title, *(format(figures[key] * factor, form) for figures in sides.values())]
        for title, (key, factor, form) in _ROWS.items()
    ]
    summaries = [
        "{name} on {device}: training {train_vs_pytorch:.2f} x PyTorch, prediction {predict_vs_pytorch:.2f} x. "
        "Texts with other token ids: {texts_with_other_ids}. Largest difference in the encoder's states "
        "{largest_states_difference:.1e}, in scores {largest_scores_difference:.1e}.".format(name=name, **result)
        for name, result in results.items()
    ]
    return "\n".join([markdown_table(["", *sides], rows), "", *summaries])
