"""Runs core-tf's verbs as a user does, each in a process of its own."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from core_tf.data.examples import Example


def run_module(module: str, *arguments: Path | str, python: Path | str = sys.executable) -> bytes:
    """Runs a module in a process of its own, and gives what it prints. Its messages are shown as they come."""
    return subprocess.run([python, "-m", module, *arguments], stdout=subprocess.PIPE, check=True).stdout


def verb(*arguments: str) -> dict[str, Any]:
    """Runs a verb, and gives the JSON that it prints."""
    return json.loads(run_module("core_tf", *arguments))


def records(examples: Sequence[Example]) -> list[dict[str, Any]]:
    return [{"text": example.text, "labels": example.labels} for example in examples]


def micro_f1(given: Sequence[Sequence[str]], rows: Sequence[dict[str, Any]]) -> float:
    """Scores a list of names for each of the `records`. A true label that the system does not know counts as missed."""
    truth = [row["labels"] for row in rows]
    return 2 * sum(len(set(own) & set(true)) for own, true in zip(given, truth)) / sum(map(len, [*given, *truth]))
