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
_OTHERS = {"onnxruntime": "the peer", "saved_model": "the SavedModel", "run_dir": "predict --run_dir"}


def by_precision(results: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Adds each encoder's figures in bfloat16, where there are any, under a name of their own."""
    mixed = {f"{name} in bfloat16": result["bfloat16"] for name, result in results.items() if result["bfloat16"]}
    return {**results, **mixed}


def versus_pytorch(results: dict[str, dict[str, Any]]) -> str:
    measured = by_precision(results)
    sides = {
        f"{name}, {side}": figures for name, result in measured.items() for side, figures in result["sides"].items()
    }
    rows = [
        [title, *(format(figures[key] * factor, form) for figures in sides.values())]
        for title, (key, factor, form) in _ROWS.items()
    ]
    summaries = [
        "{name} on {device}: training {train_vs_pytorch:.2f} x PyTorch with {train_pytorch_setting}, prediction "
        "{predict_vs_pytorch:.2f} x with {predict_pytorch_setting}. "
        "Texts with other token ids: {texts_with_other_ids}. Largest difference in the encoder's states "
        "{largest_states_difference:.1e}, in scores {largest_scores_difference:.1e}.".format(name=name, **result)
        for name, result in measured.items()
    ]
    best = [
        f"{name}, each side in its best precision{'' if result['bfloat16'] else ' (bfloat16 is unmeasured)'}: "
        f"training {_best_ratio(result, 'train')}, prediction {_best_ratio(result, 'predict')}."
        for name, result in results.items()
    ]
    return "\n".join([markdown_table(["", *sides], rows), "", *summaries, *best])


def _best_ratio(result: dict[str, Any], task: str) -> str:
    low, high = result[f"{task}_vs_best_pytorch_interval"]
    return f"{result[f'{task}_vs_best_pytorch']:.2f} x (95% interval {low:.2f} to {high:.2f})"


def serving(result: dict[str, Any]) -> str:
    rows = []
    for kind in ("abstracts", "comments"):
        rates, peer = result[kind]["texts_per_second"], f"the peer, in batches of {result[kind]['peer_batch_size']}"
        peer += ", side by side" if result[kind]["peer_side_by_side"] else ""
        figures = [f"{rate:.0f}" for rate in rates.values()]
        rows.append([f"{kind.capitalize()} a second", *figures, peer, f"{result[kind]['vs_onnxruntime']:.2f} x"])
    for title, key, own, other, factor in (
        ("One short text, ms", "one_text_seconds", "core_tf", "onnxruntime", 1e3),
        ("One short text, ms", "one_text_seconds", "core_tf", "saved_model", 1e3),
        ("Start to first answer, s", "startup_seconds", "model_dir", "run_dir", 1),
        ("Peak memory, GB", "peak_bytes", "model_dir", "run_dir", 1e-9),
    ):
        ours, theirs = result[key][own] * factor, result[key][other] * factor
        rows.append([title, f"{ours:.2f}", f"{theirs:.2f}", _OTHERS[other], f"{theirs / ours:.2f} x"])
    return markdown_table([result["encoder"], "Ours in int8", "The other", "which is", "Our lead"], rows)
