import os
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.compute.options import ComputeOptions
from core_tf.data.labels.targets import UNJUDGED, Targets
from core_tf.inference.batches import micro_batches
from core_tf.nn.backend import keras
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.checkpoints import Progress
from core_tf.training.fit.feed import StepRows, Tokenized, feed
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.step import TrainStep
from core_tf.training.fit.trainer import Trainer
from core_tf.training.fit.update import Step, Update
from core_tf.training.resolve.schedule import Schedule
from tests.support import network, predictor_of

TEXTS = [" ".join(["my", "bill", "is", "wrong", "and", "the", "app", "crashes"][-n:]) for n in range(1, 9)] + [""]
TARGETS = np.random.default_rng(0).random((9, 3)) < 0.5
JUDGED = np.random.default_rng(1).random((9, 3)) < 0.7
PARTLY_JUDGED = np.where(JUDGED, TARGETS, UNJUDGED)
NO_DROPOUT = {"dropout": 0, "encoder_dropout": 0, "attention_dropout": 0}


class Rig:
    def __init__(self, encoder, replicas=1, model=NO_DROPOUT, **options):
        with mock.patch.dict(os.environ, CORE_TF_CPU_REPLICAS=str(replicas)):
            self.compute = Compute(ComputeOptions(**options))
        assert self.compute.replicas == replicas
        keras.utils.set_random_seed(0)
        self.network = network(compute=self.compute, encoder=str(encoder), **model)
        training, compiled = TrainingOptions(clip_norm=0.5), bool(self.compute.xla)
        self.update = Update(self.network, training, self.compute)
        self.step = TrainStep(self.network, self.update, training, self.compute, compiled, whole=False)
        self.ids = self.network.tokenizer.encode(TEXTS, 20)[0]

    def gradient(self, rows, loss_scale=1.0, targets=TARGETS, rate=0.0):
        """The clipped gradient, read back from Adam's first moment; a rate of 0 leaves the weights alone."""
        for moment in self.update.optimizer.moments.values():
            moment.assign(tf.zeros(moment.shape))
        step_rows = StepRows([self.ids[row] for row in rows], targets[list(rows)])
        (self.parts,) = feed([step_rows], self.network, 8, self.compute)
        self.update.start_at(0, loss_scale)
        ((self.loss, self.norm, _),) = self.step.read([self.step.take(self.parts, Step(0, rate))])
        moments = self.update.optimizer.moments
        return np.concatenate([moments[name].numpy().ravel() * 10 for name in moments if "adam_m" in name])

    def scores(self):
        return predictor_of(self.network, compute=self.compute).predict(TEXTS).scores


@pytest.fixture(scope="module")
def one(toy_bert):
    return Rig(toy_bert)


@pytest.fixture(scope="module")
def two(toy_bert):
    return Rig(toy_bert, replicas=2)


def test_the_loss_is_summed_over_labels_and_averaged_over_rows(one):
    one.gradient(range(9))
    p = one.scores()
    assert one.loss == pytest.approx(-np.log(np.where(TARGETS, p, 1 - p)).sum(axis=1).mean(), rel=1e-5)


def test_an_unjudged_pair_has_no_loss_and_no_gradient(one):
    one.gradient(range(9), targets=PARTLY_JUDGED)
    p = one.scores()
    assert one.loss == pytest.approx(-np.log(np.where(TARGETS, p, 1 - p))[JUDGED].sum() / 9, rel=1e-5)
    assert not one.gradient(range(9), targets=np.full((9, 3), UNJUDGED)).any()


def test_onelabs_loss_is_also_summed_over_judged_labels_and_averaged_over_texts(toy_bert):
    compute, options = Compute(ComputeOptions(micro_batch_tokens=40)), TrainingOptions(batch_size=9)
    onelab = network(compute=compute, encoder=str(toy_bert), model="bert_onelab", **NO_DROPOUT)
    data = Tokenized(onelab.tokenizer.encode(TEXTS, 20)[0], Targets.from_array(PARTLY_JUDGED))
    schedule = Schedule([0] * 9, options)
    trainer, progress = Trainer(onelab, options, compute, schedule), Progress()
    p = trainer.scorer.scores(data.ids).probabilities
    next(trainer.steps(data, schedule, progress, Monitor()))
    assert progress.loss_sum == pytest.approx(-np.log(np.where(TARGETS, p, 1 - p))[JUDGED].sum() / 9, rel=1e-5)


def test_replicas_and_accumulation_give_the_same_clipped_gradient(one, two, monkeypatch):
    whole = one.gradient(range(8))
    norm = one.norm
    assert len(one.parts) == 1 and norm > 0.5
    assert np.linalg.norm(whole.astype(float)) == pytest.approx(0.5, rel=1e-3)
    np.testing.assert_allclose(two.gradient(range(8)), whole, atol=1e-6)
    monkeypatch.setattr(one.compute, "micro_batch_tokens", 4 * 14)
    np.testing.assert_allclose(one.gradient(range(8)), whole, atol=1e-6)
    assert [len(part.targets) for part in one.parts] == [4, 4]
    assert [one.norm, two.norm] == pytest.approx([norm, norm], rel=1e-4)


def test_a_replica_without_a_row_and_an_empty_text_change_nothing(one, two):
    np.testing.assert_allclose(two.gradient([8]), one.gradient([8]), atol=1e-6, equal_nan=False)
    assert two.loss == pytest.approx(one.loss)
    np.testing.assert_allclose(two.scores(), one.scores(), atol=1e-6)


@pytest.mark.slow
@pytest.mark.both_stacks
def test_replicas_keep_equal_weights(toy_bert):
    rig = Rig(toy_bert, replicas=2, model={})
    before = rig.network.weights["head/classifier/kernel"].numpy()
    rig.gradient(range(8), rate=1e-3)
    assert not np.array_equal(rig.network.weights["head/classifier/kernel"].numpy(), before)
    assert all(np.array_equal(*weight.values) for weight in rig.network.weights.values())


@pytest.mark.parametrize(("precision", "loss_scale"), [("float16", 256.0), ("bfloat16", 1.0)])
@pytest.mark.slow
def test_mixed_precision_follows_float32(one, toy_bert, precision, loss_scale):
    rig = Rig(toy_bert, precision=precision)
    assert rig.network.encoder.layer.transformer_layers[0].compute_dtype == precision
    assert all(output.dtype == tf.float32 for output in rig.network.model.outputs)
    assert np.corrcoef(rig.gradient([7, 8], loss_scale), one.gradient([7, 8]))[0, 1] > 0.99
    assert rig.norm == pytest.approx(one.norm, rel=0.05)
    np.testing.assert_allclose(rig.scores(), one.scores(), atol=0.01)


def test_a_gradient_that_is_not_finite_changes_nothing(one):
    before = one.scores()
    assert not one.gradient([3], targets=np.full((9, 3), np.inf), rate=1.0).any()
    assert not np.isfinite(one.norm)
    np.testing.assert_array_equal(one.scores(), before)


@pytest.mark.slow
def test_xla_follows_the_plain_graph_with_few_shapes(one, toy_bert):
    rig = Rig(
        toy_bert, xla=True, model={**NO_DROPOUT, "max_length": 100, "attention_dropout": 1e-9}, micro_batch_tokens=256
    )
    np.testing.assert_allclose(rig.gradient(range(9)), one.gradient(range(9)), atol=1e-5)
    np.testing.assert_allclose(rig.scores(), one.scores(), atol=1e-5)
    texts = [np.zeros(length) for length in range(rig.network.sequence.max_text_tokens + 1)]
    batches = micro_batches(texts, range(len(texts)), rig.network.sequence, rig.compute, 8)
    assert len({batch.text_ids.shape for batch in batches}) == 4
