"""Writes a SavedModel that takes raw text, as the next numbered version."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from core_tf.cli import common
from core_tf.options import REQUIRED, Options, option


@dataclass(frozen=True)
class ExportFlags(Options):
    """Export"""

    export_dir: Path = option(REQUIRED, "The folder that gets 1/, then 2/ and so on.")


OPTIONS = (common.RunFlags, ExportFlags)


def run(values: common.Values) -> None:
    folder = common.open_run(values)
    from core_tf.serving.saved_model import export

    print(export(folder, values["export_dir"], values.get("windows")))
