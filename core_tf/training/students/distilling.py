"""Trains a student on its teacher's scores."""

from __future__ import annotations

import dataclasses
import gc

import numpy as np

from core_tf.answers.calibration import Calibration
from core_tf.compute.devices import Compute
from core_tf.data.labels.texts import label_text_rows
from core_tf.flags import USER
from core_tf.inference.scorer import NetworkScorer
from core_tf.models.network import Network, build_network
from core_tf.runs.loading import load_encoder, load_network
from core_tf.runs.validation import Validation
from core_tf.training.fit.budget import planned
from core_tf.training.fit.feed import Tokenized, tokenize
from core_tf.training.fit.loop import Loop
from core_tf.training.fit.monitor import Monitor
from core_tf.training.holdout import HeldOut, Holdout
from core_tf.training.publish import Selection, record_start
from core_tf.training.resolve.plan import Plan
from core_tf.training.students.encoder import student_encoder
from core_tf.training.students.transfer_set import texts_within, transfer_set

_SHARE_FOR_SCORING = 0.5  # Of `--minutes`. The student's own steps take about as long.


def distil(plan: Plan, holdout: Holdout, compute: Compute, monitor: Monitor) -> float:
    """Does for a student what `fit` does. A resumed run has the teacher score the same texts again."""
    assert plan.teacher
    taught = plan.teacher.open_model().model
    plan, network, train = _start(plan, holdout, compute)
    gc.collect()  # The teacher's network hangs in cycles.
    if compute.is_chief:
        record_start(plan, holdout, network.encoder, taught.objective)
    val: Tokenized | Validation
    if isinstance(holdout, HeldOut):
        val = tokenize(holdout.val, network, "validation")
    else:  # The student learns the teacher's scores from before their calibration, which moved the threshold.
        threshold = (taught.calibration or Calibration()).undone(taught.validation.threshold)
        val = Validation(threshold=threshold, min_labels=taught.validation.min_labels)
    selection = Selection(plan.run, holdout.labels, plan.data.reading)
    trainer, schedule = planned(plan, holdout, network, train, compute)
    return Loop(trainer, train, schedule, val, selection, monitor).run()


def _start(plan: Plan, holdout: Holdout, compute: Compute) -> tuple[Plan, Network, Tokenized]:
    """Gives the plan as `--minutes` leaves it, the student of step 0, and the scored texts that it is to train on."""
    run, options, model = plan.teacher, plan.settings.training, plan.settings.model
    assert run
    scoring = compute
    if run.manifest.encoder["hub_graph"]:  # Its graph is float32.
        scoring = Compute(dataclasses.replace(plan.settings.compute, precision="float32"), one_device=True)
    teacher = NetworkScorer(load_network(run, run.open_model(), scoring), scoring)
    if plan.run.has_checkpoint or (plan.resumes and model.freeze_word_table):
        with compute.building():
            encoder = load_encoder(plan.run)
    else:
        encoder = student_encoder(teacher, plan.settings, compute.building)
    with compute.building():
        student = build_network(encoder, holdout.labels.names, model)
    places = {label: place for place, label in enumerate(teacher.labels)}
    columns = np.array([places[label] for label in student.labels])

    rows = [*holdout.train, *label_text_rows(run.manifest.label_words), *plan.data.untagged]
    both_read = min(teacher.network.sequence.max_text_tokens, student.encoded_tokens)
    ids = [own[:both_read] for own in tokenize(rows, student, "training").ids]
    if options.minutes and not plan.resumes and plan.sources.get("made_up_texts") != USER:
        affordable = texts_within(plan.seconds_left * _SHARE_FOR_SCORING, ids, teacher, options.crop)
        plan = plan.cut_to(made_up_texts=min(compute.from_each_replica(min(affordable, options.made_up_texts))))
    train = transfer_set(ids, teacher, columns, plan.settings.training)

    student.head.start_bias_at_log_odds(np.ravel(train.targets.matrix.sum(axis=0)), np.array(len(train.ids)))
    return plan, student, train
