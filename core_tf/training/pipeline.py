"""Training, as one line of stages: resolve, hold out, fit, finish, publish.

`fit` imports TensorFlow, and so does `finish` if a step needs the network.
"""

from __future__ import annotations

import gc
import logging
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from core_tf.compute.options import ComputeOptions
from core_tf.data.splitting.prepare import Dataset
from core_tf.inference.run_predictor import load_scorer
from core_tf.runs.folder import RunFolder
from core_tf.runs.validation import Validation
from core_tf.training.finish.draft import Draft
from core_tf.training.finish.finishing import finish
from core_tf.training.holdout import HeldOut, Holdout, hold_out
from core_tf.training.publish import publish
from core_tf.training.resolve.plan import Plan, resolve
from core_tf.training.resolve.resume import check_resumable, remaining_stages

if TYPE_CHECKING:
    from core_tf.compute.devices import Compute

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    best: Validation | None  # That of the published model; None on a worker that is not the chief.
    seconds_per_step: float


def plan_training(flags: Mapping[str, Any], data: Dataset, run: RunFolder) -> tuple[Plan, Holdout]:
    """Decides all that training will do, and refuses what cannot work. It writes nothing."""
    plan = resolve(flags, data, run)
    holdout = hold_out(plan)
    check_resumable(plan, holdout)
    return plan, holdout


def train(flags: Mapping[str, Any], data: Dataset, run: RunFolder) -> Outcome:
    """Trains into the run folder, or resumes there, and publishes the finished model."""
    plan, holdout = plan_training(flags, data, run)
    from core_tf.compute.devices import Compute
    from core_tf.compute.failures import explaining_failures, warn_of_unused_gpus

    compute = Compute(plan.settings.compute, trains=not plan.kind.is_solved, deterministic=plan.options.deterministic)
    warn_of_unused_gpus()
    for stage in remaining_stages(plan, holdout):  # Only Seq2Set has two.
        with explaining_failures(), stage.run.claimed() if compute.is_chief else nullcontext():
            outcome = _train_stage(stage, holdout, compute)
        if stage.run is not run:
            compute.from_each_replica(0)  # The other workers wait until the chief has published it.
    return outcome


def _train_stage(plan: Plan, holdout: Holdout, compute: Compute) -> Outcome:
    from core_tf.training.fit.fitting import fit
    from core_tf.training.fit.monitor import Monitor

    with Monitor(plan.run.tensorboard if compute.is_chief else None) as monitor:
        if isinstance(holdout, HeldOut) and (plan.options.blend_words or plan.options.calibrate):
            monitor.finishing_steps = holdout.rows_to_finish // plan.options.batch_size
        seconds_per_step = fit(plan, holdout, compute, monitor)
        if not compute.is_chief:
            return Outcome(None, seconds_per_step)
        gc.collect()  # The network and the optimiser's moments hang in cycles, and finishing loads a network again.
        # In float32 whatever training used, since that is how the verbs and the export will score.
        scoring = ComputeOptions(micro_batch_tokens=plan.settings.compute.micro_batch_tokens)
        draft = Draft(plan, holdout, partial(load_scorer, plan.run, options=scoring))
        return Outcome(publish(finish(draft)), seconds_per_step)
