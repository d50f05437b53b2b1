"""One call of `train`: from split examples to a finished run folder."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any, NamedTuple

import tensorflow as tf

import core_tf
from core_tf.compute import cards
from core_tf.compute.devices import Compute
from core_tf.compute.failures import explaining_failures
from core_tf.data.examples import Example
from core_tf.data.labels import count_labels, label_matrix
from core_tf.data.splits import Splits
from core_tf.encoders.encoder import Encoder
from core_tf.models.network import Network, head_class
from core_tf.models.solved_head import SolvedHead
from core_tf.runs.folder import Manifest, RunFolder
from core_tf.runs.settings import Settings, TrainingOptions
from core_tf.training.feed import Tokenized
from core_tf.training.loop import Loop
from core_tf.training.resume import check_resumable
from core_tf.training.solving import solve
from core_tf.training.start import start_network

log = logging.getLogger(__name__)
_PACKAGES = ("tensorflow", "tensorflow-text", "tensorflow-hub", "tf-models-official", "numpy")


class Outcome(NamedTuple):
    best: dict[str, Any] | None  # The best validation's record; None on a worker that is not the chief.
    seconds_per_step: float


def train(splits: Splits, run: RunFolder, settings: Settings, compute: Compute | None = None) -> Outcome:
    """Trains, or resumes."""
    if settings.training.deterministic:
        tf.config.experimental.enable_op_determinism()
    is_solved = issubclass(head_class(settings.model), SolvedHead)  # A solver works on one machine.
    compute = compute or Compute(settings.compute, across_machines=not is_solved)
    cards.warn_of_unused_cards()
    with explaining_failures(), run.claimed() if compute.is_chief else nullcontext():
        if run.has_progress:
            check_resumable(run, splits, settings)
        earlier = None if run.has_checkpoint else _earlier_run(splits, run, settings, compute)
        network = start_network(splits.train, run, earlier, settings, compute)
        if compute.is_chief:
            _record(run, splits, network.encoder, settings)
        data = tokenize(splits.train, network, "training"), tokenize(splits.val, network, "validation")
        seconds_per_step = 0.0
        if is_solved:
            solve(network, *data, run, settings.training, compute)
        else:
            seconds_per_step = Loop(network, *data, run, _loop_options(settings), compute).run()
        if not compute.is_chief:
            return Outcome(None, seconds_per_step)
        if settings.training.blend_words:
            from core_tf.training.blend import blend_words

            blend_words(run, *data, settings)
        if settings.training.fit_threshold and not run.has_current_thresholds:
            run.store_decision(run.decision(), {"objective": "micro_f1", "rows": len(splits.val)})
    return Outcome(run.best_record(), seconds_per_step)


def tokenize(examples: Sequence[Example], network: Network, split: str) -> Tokenized:
    most = network.sequence.max_text_tokens
    ids, cut = network.tokenizer.encode([example.text for example in examples], keep=most)
    if cut:
        log.info("%d of %d %s texts are truncated to %d tokens.", cut, len(ids), split, most)
    return Tokenized(ids, label_matrix(examples, network.labels))


def _earlier_run(splits: Splits, run: RunFolder, settings: Settings, compute: Compute) -> RunFolder | None:
    """Gives the run to start from: that of `--init_from`, or the head's first stage, which it trains if need be."""
    given = RunFolder.trained(settings.training.init_from) if settings.training.init_from else None
    stage = head_class(settings.model).first_stage
    if not stage or (given and given.settings.model.model == stage.model):
        return given
    first = RunFolder(run.path / stage.folder)
    log.info("Training stage 1 of 2: %s.", stage.titles[0])
    model = dataclasses.replace(settings.model, model=stage.model)
    training = dataclasses.replace(settings.training, blend_words=False)
    train(splits, first, dataclasses.replace(settings, model=model, training=training), compute)
    compute.from_each_replica(0)  # The other workers wait until the chief has written it.
    log.info("Training stage 2 of 2: %s.", stage.titles[1])
    return first


def _loop_options(settings: Settings) -> TrainingOptions:
    """Gives the training options, as a second stage has them if the head is one."""
    options, stage = settings.training, head_class(settings.model).first_stage
    if not stage:
        return options
    own = {name: getattr(options, source) for name, source in stage.second_stage_flags.items()}
    return dataclasses.replace(options, min_steps=0, **own)


def _record(run: RunFolder, splits: Splits, encoder: Encoder, settings: Settings) -> None:
    counts = count_labels(splits.train)
    is_new = not run.has_progress
    run.store_manifest(
        Manifest(
            settings=settings.values(),
            labels=list(counts),
            label_counts=list(counts.values()),
            label_map=splits.label_map,
            reading=dataclasses.asdict(splits.reading),
            data=splits.fingerprints,
            encoder=encoder.describe(),
            packages={"core-tf": core_tf.__version__, **{name: version(name) for name in _PACKAGES}},
        )
    )
    if is_new:
        run.store_inputs(encoder, splits.held_out())
