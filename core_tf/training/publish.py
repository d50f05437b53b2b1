"""The last stage, and all else that training tells the run folder about its model."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping
from datetime import date
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import core_tf
from core_tf.answers.constraints import Constraints
from core_tf.data.dates import date_range, lifetimes
from core_tf.data.labels.label_set import LabelSet
from core_tf.data.reading.options import Schema
from core_tf.inference.held_out import score_out_of_fold
from core_tf.inference.run_predictor import RunPredictor
from core_tf.models import MODELS
from core_tf.runs import tensors
from core_tf.runs.folder import Manifest, RunFolder
from core_tf.runs.objective import TuningObjective
from core_tf.runs.published import PublishedModel
from core_tf.runs.trained_rows import TrainedRows
from core_tf.runs.validation import Validation, selection_score
from core_tf.training.finish.draft import Draft
from core_tf.training.holdout import Holdout, fingerprints
from core_tf.training.resolve.plan import Plan

if TYPE_CHECKING:
    from core_tf.encoders.encoder import Encoder

log = logging.getLogger(__name__)
_PACKAGES = ("tensorflow", "tensorflow-text", "tensorflow-hub", "tf-models-official", "numpy")


def record_start(plan: Plan, holdout: Holdout, encoder: Encoder, inherited: TuningObjective | None) -> None:
    """Writes what the run needs to stand alone. `inherited` is the objective of the run that it starts from."""
    run, labels = plan.run, holdout.labels
    manifest = Manifest(
        settings=plan.stored_settings,
        sources=plan.sources,
        labels=list(labels.names),
        label_counts=list(labels.counts.values()),
        unjudged_counts=labels.unjudged_counts,
        label_map=dict(labels.label_map),
        reading=plan.data.reading,
        data=fingerprints(plan, holdout),
        encoder=encoder.describe(),
        packages={"core-tf": core_tf.__version__, **{name: version(name) for name in _PACKAGES}},
        label_words=plan.teacher.manifest.label_words if plan.teacher else {},
        inherited_aim=inherited,
        is_few=plan.is_few,
        structure=labels.structure,
        inherited_labels=dict(labels.inherited),
        dates={"started": date.today().isoformat(), **date_range(plan.data.rows)},
        lifetimes=lifetimes(plan.data.rows),
    )
    if plan.resumes:
        kept = {name: getattr(run.manifest, name) for name in ("inherited_aim", "label_words", "dates")}
        manifest = dataclasses.replace(manifest, **kept, carries_on=run.manifest.carries_on or not run.has_checkpoint)
    run.store_manifest(manifest)
    if not plan.resumes:
        run.store_inputs(encoder, holdout.stored_rows())
    if not plan.resumes or not run.trained_rows_file.exists():
        untagged = plan.data.untagged if plan.teacher else ()
        TrainedRows.of([*holdout.train, *untagged], plan.seen).write(run.trained_rows_file)


class Selection:
    """Keeps the best weights while training goes on, and publishes them at once so that the run can be used.

    If the published model has a blend, a calibration or a tuned rule, which new weights lack, they wait as the run's
    candidate until `finish` has given them theirs.
    """

    def __init__(self, run: RunFolder, labels: LabelSet, reading: Schema) -> None:
        self.run, self._labels, self._reading = run, labels, reading
        self.constraints = Constraints.of(labels)

    def offer(self, weights: Mapping[str, Any], validation: Validation) -> None:
        """Keeps the weights if they beat the stored best, which can be newer than the checkpoint.

        Without a figure to go by, the latest weights are kept.
        """
        run, published = self.run, self.run.published()
        best = run.open_model(run.candidate).model if run.candidate.exists() else published
        is_comparable = validation.val_micro_f1 is not None
        if (
            best
            and is_comparable
            and selection_score(validation.to_json()) <= selection_score(best.validation.to_json())
        ):
            return
        objective = published.objective if published else run.manifest.inherited_aim
        model = PublishedModel.validated(self._labels, validation, self._reading, objective)
        if published and published.is_finished:
            model.write(run.candidate, weights)
            return
        training = run.settings.training
        if training.blend_words or training.calibrate or MODELS[run.settings.model.model].shortlists or objective:
            run.unfinished.touch()
        run.publish(model, weights)


def publish(finished: Draft) -> Validation:
    """Puts the finished model in the published one's place, unless that is a loss. Gives the record of what stays."""
    plan, run = finished.plan, finished.plan.run
    is_new = run.candidate.exists() or finished.model != finished.stored.model
    is_kept = not (is_new and _is_a_loss(finished.model, run))
    if is_new and is_kept:
        if finished.out_of_fold and (record := finished.model.validation.out_of_fold):
            finished.out_of_fold.write(run.held_out_file(record.file))
        run.publish(finished.model, finished.weights)
    if finished.words:
        tensors.save(run.word_model, finished.words, {})
    if finished.stored_scores and is_kept:
        tensors.save(run.stored_scores, finished.stored_scores, {"weights": run.open_model().weights.checksum})
    run.candidate.unlink(missing_ok=True)
    run.unfinished.unlink(missing_ok=True)
    run.trim_checkpoints(keep_newest=plan.settings.training.keep_checkpoint)
    predictor = RunPredictor(run)
    _report_expected_score(predictor)
    return predictor.model.validation


def _is_a_loss(model: PublishedModel, run: RunFolder) -> bool:
    published = run.open_model().model
    new, old = model.validation.micro_f1 or 0, published.validation.micro_f1 or 0
    if run.candidate.exists() and new < old:
        log.info(
            "The earlier model stays: its validation micro-F1 is %.4f, and that of the new weights %.4f.", old, new
        )
        return True
    if published.is_tuned and not model.is_tuned:
        log.warning("The earlier model stays, since its thresholds are tuned.")
        return True
    return False


def _report_expected_score(predictor: RunPredictor) -> None:
    """Says what to expect of a model that has no held-out rows."""
    validation = predictor.model.validation
    if validation.micro_f1 is None:
        log.warning("No row has scored this model, so its quality is unknown. `core-tf evaluate --data` measures it.")
    elif validation.out_of_fold and predictor.windows == 1:
        scored = score_out_of_fold(predictor).likely()
        log.info(
            "Expect a micro-F1 of about %.3f (95%% interval %.3f to %.3f), from %s (%d).",
            *(scored.metrics()["micro_f1"], *scored.micro_f1_interval(), scored.source, len(scored.examples)),
        )
