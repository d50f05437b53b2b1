"""The `README.md` of an export: what the model does, what it learnt from, how good it is, and how to serve it."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import core_tf
from core_tf.answers.calibration import calibration_error
from core_tf.answers.predictor import Predictor
from core_tf.answers.scored import Scored
from core_tf.evaluation.metrics import label_counts, precision_recall_f1
from core_tf.inference.held_out import sample_own_rows
from core_tf.inference.run_predictor import RunPredictor
from core_tf.models import MODELS
from core_tf.terminal import one_line

_LABELS_LISTED, _WEAK_LISTED = 60, 10
_LEAST_TRUE_ROWS = 3  # For a label's own F1 to be shown.
_WEAK_SHARE = 0.8  # A label is weak if its F1 is below this share of the micro-F1.


def write_model_card(run: RunPredictor, export: Predictor[Any, Any], folder: Path, export_dir: Path, form: str) -> None:
    """Writes the card into a version's `folder`. Its scores are those of `export`'s own answers."""
    settings, labels = run.run.settings.model, run.run.labels
    scored = sample_own_rows(run, "test", export)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("core_tf.export", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(code=_code, count="{:,}".format, share="{:.3f}".format)
    name = export_dir.resolve().name
    card = environment.get_template("model_card.md").render(
        name=name,
        argument=shlex.quote(one_line(name)),
        form=form,
        takes_ids=export.scorer.tokenizer.vocabulary.is_of_bytes,
        version=core_tf.__version__,
        manifest=run.run.manifest,
        model=settings.model,
        encoder=_encoder(settings.encoder) if MODELS[settings.model].is_pretrained else None,
        is_student=bool(run.run.settings.training.teacher),
        labels=labels,
        listed=labels.names[:_LABELS_LISTED],
        is_calibrated=bool(run.model.calibration) and run.windows == run.model.windows,
        objective=run.model.objective if run.model.is_tuned else None,
        has_sure=export.decision.sure is not None,
        scores=_scores(scored) if scored else None,
    )
    (folder / "README.md").write_text(card, encoding="utf-8")


def _scores(scored: Scored) -> dict[str, Any]:
    automation = None if scored.prediction.suggested is None else scored.automation()
    whole, scored = scored.whole_rows(), scored.likely()
    pairs, metrics = scored.pairs, scored.metrics()
    precision, recall = scored.precision_and_recall_intervals()
    hits, given, wanted = label_counts(pairs, scored.given)
    f1, is_shown = precision_recall_f1(hits, given, wanted)[2], wanted >= _LEAST_TRUE_ROWS
    weak = np.flatnonzero(is_shown & (f1 < max(_WEAK_SHARE * metrics["micro_f1"], 1e-9)))
    weak = weak[np.lexsort((-wanted[weak], f1[weak]))]
    return {
        "source": scored.source,
        "rows": len(pairs),
        "notes": [scored.caveats[key] for key in ("trained_rows_note", "fitted_rows_note") if key in scored.caveats],
        "table": [
            ("Micro-F1", metrics["micro_f1"], scored.micro_f1_interval()),
            ("Precision", metrics["micro_precision"], precision),
            ("Recall", metrics["micro_recall"], recall),
        ],
        "calibration_error": calibration_error(pairs),
        "sure": None if scored.prediction.sure is None else whole.figures(),
        "automation": automation,
        "weak": [(scored.model.labels[label], f1[label], wanted[label]) for label in weak[:_WEAK_LISTED]],
        "weak_count": len(weak),
        "unmeasured_count": int((~is_shown).sum()),
    }


def _encoder(name: str) -> dict[str, str | None]:
    """Gives the encoder's name and the page that states its licence. A folder has no page, and its path is private."""
    if name.startswith("https://"):
        return {"name": name, "link": name}
    if re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) and not Path(name).exists():
        return {"name": name, "link": f"https://huggingface.co/{name}"}
    return {"name": Path(name).name, "link": None}


def _code(text: str) -> str:
    """Makes a code span, in which no name can be markup."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {one_line(text)} {fence}" if "`" in text else f"`{one_line(text)}`"
