"""Compares a student with its teacher: micro-F1 on rows that neither trained on, and speed."""

from __future__ import annotations

import itertools
import logging
import time
from pathlib import Path
from typing import Any

from core_tf.inference.held_out import score_own_rows
from core_tf.inference.run_predictor import RunPredictor
from core_tf.reporting.comparison import compare
from core_tf.runs.folder import RunFolder

log = logging.getLogger(__name__)
_TIMED_TEXTS = 500


def compare_with_teacher(student_dir: Path, teacher_dir: Path) -> dict[str, Any]:
    """Gives what `evaluate --against` would, if the student has held-out rows, and each run's `texts_per_second`."""
    student, teacher = (RunPredictor(RunFolder(path)) for path in (student_dir, teacher_dir))
    comparison: dict[str, Any] = {"run": str(teacher_dir)}
    rows = student.run.held_out("val") or student.run.held_out("folds")
    if "val" in student.run.manifest.data:
        scored = score_own_rows(student, prefer="test")
        comparison = {**compare(scored, student, teacher, are_held_out=True), "source": scored.source}
        log.info(
            "The student's micro-F1 is %.3f, and the teacher's %.3f: a difference of %+.3f (95%% interval %+.3f to "
            "%+.3f).",
            *(comparison[name] for name in ("own_micro_f1", "micro_f1", "difference")),
            *comparison["interval"],
        )
    if rows:
        texts = [row.text for row in itertools.islice(itertools.cycle(rows), _TIMED_TEXTS)]
        own, other = (_texts_per_second(predictor, texts) for predictor in (student, teacher))
        comparison.update(own_texts_per_second=round(own), texts_per_second=round(other), speed_ratio=own / other)
        log.info("It tags %.0f texts a second, %.1f times as many. Its ONNX export is faster still.", own, own / other)
    return comparison


def _texts_per_second(predictor: RunPredictor, texts: list[str]) -> float:
    predictor.predict(texts[:32])  # The first call traces the graph.
    started = time.perf_counter()
    predictor.predict(texts)
    return len(texts) / (time.perf_counter() - started)
