"""The step as a GPU takes it, here with a CPU's XLA: compiled once, read seldom, and equal to the plain graph's."""

import itertools
import os
import re
from contextlib import suppress
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction

from core_tf.compute.devices import Compute
from core_tf.compute.options import ComputeOptions
from core_tf.data.labels.targets import Targets
from core_tf.errors import Diverged, Stopped
from core_tf.inference.batches import on_micro_batches
from core_tf.models.sequence import JointSequence
from core_tf.nn.backend import keras
from core_tf.runs import tensors
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit import trainer as trainer_module
from core_tf.training.fit.checkpoints import Progress
from core_tf.training.fit.feed import Tokenized, TrainingBatch
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.shapes import compiles, lengths_worth_a_shape
from core_tf.training.fit.step import TrainStep
from core_tf.training.fit.trainer import Trainer
from core_tf.training.fit.update import Step
from core_tf.training.resolve.schedule import Schedule
from tests.support import TICKETS, finish, fork, network, newest_checkpoint, saved_step, start, wait_until

RANDOM = np.random.default_rng(0)
IDS = [RANDOM.integers(1000, 2000, length).astype(np.int32) for length in RANDOM.integers(0, 27, 30)]
ROWS = Tokenized(IDS, Targets.from_array(RANDOM.random((30, 3)) < 0.4))
NO_DROPOUT = {"dropout": 0, "encoder_dropout": 0, "attention_dropout": 0}
NO_MEMORY = tf.errors.ResourceExhaustedError(None, None, "OOM when allocating a tensor")
OPTIONS = TrainingOptions(max_steps=44, batch_size=8, validation_steps=44, learning_rate=1e-3, average_weights=True)
SCHEDULE = Schedule(list(map(len, IDS)), OPTIONS)


class Fit:
    def __init__(self, encoder, replicas=1, model=NO_DROPOUT, **options):
        with mock.patch.dict(os.environ, CORE_TF_CPU_REPLICAS=str(replicas)):
            compute = Compute(ComputeOptions(**options), trains=True)
        keras.utils.set_random_seed(0)
        self.trainer = Trainer(network(compute=compute, encoder=str(encoder), **model), OPTIONS, compute, SCHEDULE)
        self.first = self.state()
        self.restart()

    def restart(self, **progress):
        for name, variable in self.trainer.state.items():
            variable.assign(self.first[name])
        self.progress = Progress(**progress)
        self.steps = self.trainer.steps(ROWS, SCHEDULE, self.progress, Monitor())
        return self

    def finish(self):
        self.reads = [self.progress.step for _ in self.steps]
        return self.state()

    def state(self):
        return {name: variable.numpy() for name, variable in self.trainer.state.items()}


@pytest.fixture(scope="module")
def plain_state(toy_bert):
    return Fit(toy_bert).finish()


def assert_close(state, expected):
    # A key's bias has no effect, so its gradient is rounding alone, which Adam magnifies.
    assert max(np.abs(state[name] - expected[name]).max() for name in expected if "key/bias" not in name) < 2e-4


@pytest.mark.slow
@pytest.mark.both_stacks
def test_a_recipe_compiles_each_shape_once_and_prints_no_native_log(toy_bert, tmp_path):
    flags = ("--recipe=english", f"--encoder={toy_bert}", "--precision=float32", "--xla", "--folds=2", "--max_steps=25")
    dumps = {"XLA_FLAGS": f"--xla_dump_to={tmp_path / 'xla'} --xla_dump_hlo_as_text"}
    result = finish(start("train", f"--train={TICKETS}", f"--run_dir={tmp_path / 'run'}", *flags, env=dumps))
    assert result.json["best"] and "XLA." in result.err
    assert "absl" not in result.err and ".cc:" not in result.err
    modules = [path.read_text() for path in (tmp_path / "xla").glob("*differentiate*.before_optimizations.txt")]
    shapes = [re.search("entry_computation_layout=.*", module)[0] for module in modules]
    assert len(shapes) == len(set(shapes)) and 1 <= len(shapes) <= 2  # For three fits, and 75 seeds of dropout.


@pytest.mark.slow
@pytest.mark.both_stacks
def test_a_step_is_one_call_and_the_host_reads_once_in_twenty(toy_bert, plain_state):
    fit = Fit(toy_bert, xla=True)
    assert_close(fit.finish(), plain_state)
    assert fit.reads == [20, 40, 44]

    next(fit.restart().steps)
    with (
        mock.patch.object(
            ConcreteFunction, "_call_flat", autospec=True, side_effect=ConcreteFunction._call_flat
        ) as call,
        mock.patch.object(TrainStep, "read", autospec=True, side_effect=TrainStep.read) as read,
    ):
        next(fit.steps)
    assert (call.call_count, read.call_count) == (20, 1)


@pytest.mark.slow
@pytest.mark.both_stacks
def test_two_replicas_with_several_micro_batches_equal_one(toy_bert, plain_state):
    fit = Fit(toy_bert, replicas=2, xla=True, micro_batch_tokens=64)
    assert_close(fit.finish(), plain_state)
    assert all(np.array_equal(*variable.values) for variable in fit.trainer.state.values())


@pytest.fixture(scope="module")
def half(toy_bert):
    return Fit(toy_bert, model={}, xla=True, precision="float16")


@pytest.mark.slow
def test_overflows_are_taken_again_however_seldom_the_host_reads(half, monkeypatch):
    seldom, progress = half.restart(loss_scale=2.0**20).finish(), half.progress
    assert progress.step == 44 and 1 < progress.loss_scale < 2.0**20
    monkeypatch.setattr(trainer_module, "_STEPS_BETWEEN_READS", 1)
    np.testing.assert_equal(half.restart(loss_scale=2.0**20).finish(), seldom)
    assert half.progress == progress


@pytest.mark.slow
def test_no_step_counts_after_one_that_is_not_finite(half):
    def at_step_7(change):
        def take(self, parts, step, between, real=TrainStep.take):
            return real(self, change(parts) if step.number == 7 else parts, step, between)

        return mock.patch.object(TrainStep, "take", take)

    def stop(parts):
        raise Stopped(15)

    with at_step_7(stop), pytest.raises(Stopped):
        half.restart().finish()
    expected, progress = half.state(), half.progress
    spoil = at_step_7(lambda parts: [part._replace(targets=part.targets * np.nan) for part in parts])
    with spoil, pytest.raises(Diverged, match="after step 7"):
        half.restart().finish()
    np.testing.assert_equal(half.state(), expected)
    assert half.progress == progress and progress.step == 7


@pytest.mark.slow
def test_steps_far_apart_have_dropout_of_their_own(half):
    def loss_at(number):
        with mock.patch.object(TrainStep, "take", autospec=True, side_effect=Stopped(15)) as take, suppress(Stopped):
            half.restart().finish()
        function, parts, _ = take.call_args.args
        return function.read([function.take(parts, Step(number, 0.0))])[0].loss

    assert loss_at(0) == loss_at(0) and len(set(map(loss_at, (0, 1, 256, 65_536)))) == 4


@pytest.mark.slow
def test_a_compiled_run_that_is_killed_ends_as_an_unbroken_one(toy, tmp_path):
    command = ("train", f"--train={TICKETS}", *toy, "--xla", "--deterministic", "--average_weights")
    command += ("--max_steps=150", "--validation_steps=75", "--checkpoint_steps=7")
    unbroken, run = tmp_path / "unbroken", tmp_path / "broken"
    reference, process = (fork(*command, f"--run_dir={folder}") for folder in (unbroken, run))
    wait_until(lambda: saved_step(run) >= 7, process)
    process.kill()
    assert finish(process).code and finish(reference).json["best"]
    assert "Resuming from step" in finish(fork(*command, f"--run_dir={run}")).err
    ends = [newest_checkpoint(folder) for folder in (run, unbroken)]
    np.testing.assert_equal(*map(tensors.read_values, ends))
    np.testing.assert_equal(*map(tensors.read_notes, ends))


def failing_calls(error, is_failing):
    """Makes the functions that take a micro-batch raise, if `is_failing` says so of its rows."""

    def call(self, *arguments, real=ConcreteFunction.__call__):
        if isinstance(arguments[0], TrainingBatch) and is_failing(len(arguments[0].targets)):
            raise error
        return real(self, *arguments)

    return mock.patch.object(ConcreteFunction, "__call__", call)


@pytest.mark.slow
@pytest.mark.parametrize("xla", [True, False])
def test_micro_batches_shrink_when_memory_runs_out_and_no_step_is_lost(toy_bert, plain_state, xla):
    fit, calls = Fit(toy_bert, xla=xla), itertools.count()
    with failing_calls(NO_MEMORY, lambda rows: next(calls) > 25 and rows > 4):
        assert_close(fit.finish(), plain_state)
    assert fit.trainer.compute.micro_batch_tokens <= 4 * 32
    with failing_calls(NO_MEMORY, lambda rows: True), pytest.raises(tf.errors.ResourceExhaustedError):
        fit.trainer.compute.micro_batch_tokens = 1
        fit.restart().finish()


@pytest.mark.slow
def test_training_goes_on_uncompiled_if_xla_fails(toy_bert, plain_state, caplog):
    fit = Fit(toy_bert, xla=True)
    with failing_calls(tf.errors.InternalError(None, None, "libdevice not found"), lambda _: fit.trainer.is_compiled):
        assert_close(fit.finish(), plain_state)
    assert "without XLA, which failed: libdevice not found" in caplog.text


def test_scoring_shrinks_too_and_gives_each_row_once_unless_the_size_is_fixed(vocabulary):
    def rows_of(batch):
        if batch.text_ids.size > 100:
            raise NO_MEMORY
        return batch.rows

    def scored(compute):
        sequence = JointSequence(vocabulary, [], 32)
        return np.concatenate([*on_micro_batches(rows_of, IDS, range(30), sequence, compute, 256)])

    assert sorted(scored(Compute(ComputeOptions()))) == list(range(30))
    for fixed in (Compute(ComputeOptions(micro_batch_tokens=999)), Compute(ComputeOptions(), deterministic=True)):
        with pytest.raises(tf.errors.ResourceExhaustedError):
            scored(fixed)


@pytest.mark.parametrize(
    ("steps", "model", "changes", "expected"),
    [
        (30_000, "core", {}, True),
        (1000, "bert_peak", {}, True),
        (110, "bert_peak", {}, False),
        (110, "bert_peak", {"xla": True}, True),
        (30_000, "core", {"xla": False}, False),
        (30_000, "core", {"gpus": []}, False),
        (30_000, "core", {"deterministic": True}, False),
        (30_000, "sgm", {}, False),
    ],
)
def test_a_gpu_compiles_what_repays_it(steps, model, changes, expected):
    compute = SimpleNamespace(**{"gpus": ["a GPU"], "xla": None, "deterministic": False, **changes})
    assert compiles(steps, model, compute) == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_length_gets_a_shape_only_if_it_saves_its_price(seed):
    needed = np.random.default_rng(seed).geometric(0.2, 200).clip(1, 40) * 8

    def padding(lengths):
        return sum(min(length for length in lengths if length >= each) - each for each in needed)

    assert lengths_worth_a_shape(needed, 320, price=200 * 320) == [320]
    assert padding(lengths_worth_a_shape(needed, 320, price=1)) == 0
    some = lengths_worth_a_shape(needed, 320, price=2000)
    assert 1 < len(some) < 6 and some == sorted(some) and some[-1] == 320
    assert all(padding(some) - padding([*some, other]) <= 2000 for other in set(needed))
