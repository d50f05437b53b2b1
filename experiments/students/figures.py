"""The students' records, as a table and as a plot."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from experiments.markdown import markdown_table

SPEED_ONLY = "MiniLM on ONNX Runtime"  # It has the teacher's shape, but not its trained encoder.
_OURS = ("english", "fast", "fastest")


def table(measured: dict[str, Any]) -> str:
    rows = [
        [
            data,
            name,
            *(f"{own[key]:.3f}" if key in own else "" for key in ("val_micro_f1", "test_micro_f1")),
            f"{own['texts_per_second']:,.0f}",
            f"{own['times_the_teacher']:.1f}",
        ]
        for data, record in measured.items()
        for name, own in record["systems"].items()
    ]
    header = ["Data", "System", "Validation micro-F1", "Test micro-F1", "Texts a second", "Times the teacher's speed"]
    return markdown_table(header, rows)


def draw(measured: dict[str, Any], path: Path) -> None:
    figure = Figure((1 + 3.6 * len(measured), 3.5), layout="constrained")
    for axes, (data, record) in zip(figure.subplots(1, len(measured), squeeze=False)[0], measured.items()):
        for name, own in record["systems"].items():
            if name == SPEED_ONLY:
                axes.axvline(own["texts_per_second"], color="tab:gray", linestyle=":", label=f"{name}, speed only")
                continue
            point = own["texts_per_second"], own["test_micro_f1"]
            axes.scatter(*point, color="tab:orange" if name in _OURS else "tab:blue")
            axes.annotate(name, point, (0, 6), textcoords="offset points", ha="center")
        axes.set(title=data, xscale="log", xlabel="Texts a second, on one core", ylabel="Test micro-F1")
        axes.margins(0.18)
        axes.grid(alpha=0.3)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", frameon=False)
    figure.savefig(path, dpi=110)
