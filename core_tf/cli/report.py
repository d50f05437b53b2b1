"""Writes one HTML page: metrics, labels, plots, confusions and the worst mistakes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from core_tf.cli import common
from core_tf.compute.options import ComputeOptions
from core_tf.data.options import ReadOptions
from core_tf.files import text_output
from core_tf.options import Options, option


@dataclass(frozen=True)
class ReportFlags(Options):
    """Output"""

    output: Path | None = option(None, "The page; report.html in the run folder if not given.")


OPTIONS = (common.RunFlags, common.LabelledDataFlags, ReportFlags, common.ThresholdFlags, ReadOptions, ComputeOptions)


def run(values: common.Values) -> None:
    folder = common.open_run(values)
    output = values.get("output") or folder.path / "report.html"
    common.check_output(output, values)
    examples, source = common.labelled_rows(folder, values, prefer="test")
    decision = common.decision_for(folder, values)
    with text_output(output) as file, common.scoring(folder, values) as scorer:
        from core_tf.reporting.report import report_page

        file.write(report_page(folder, scorer, examples, source, decision))
    print(output)
