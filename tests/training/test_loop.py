"""What the loop keeps and when it stops, with a real network and scripted validation scores."""

import threading

import numpy as np
import pytest
import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.compute.options import ComputeOptions
from core_tf.data.labels.label_set import LabelSet
from core_tf.data.labels.targets import Targets
from core_tf.data.reading.options import Schema
from core_tf.errors import Stopped
from core_tf.nn.backend import keras
from core_tf.runs import validation
from core_tf.runs.folder import RunFolder
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit import loop
from core_tf.training.fit.checkpoints import Checkpoints, Writer
from core_tf.training.fit.feed import Tokenized
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.trainer import Trainer
from core_tf.training.publish import Selection
from core_tf.training.resolve.schedule import Schedule
from tests.support import RELEASED, SMALL, TICKETS, cli, network


def make_loop(folder, compute_options=None, **options):
    compute = Compute(ComputeOptions(**compute_options or {}))
    net = network(compute=compute, model="bert_mean")
    data = Tokenized(net.tokenizer.encode(["a bill", "a crash"], 20)[0], Targets.from_array(np.eye(2, 3)))
    run = RunFolder(folder)
    run.store_manifest(RunFolder(RELEASED / "core").manifest)  # The loop reads nothing of a particular run from it.
    plan = Schedule([2, 2], TrainingOptions(**options))
    trainer = Trainer(net, TrainingOptions(**options), compute, plan)
    return loop.Loop(
        trainer, data, plan, data, Selection(run, LabelSet(dict.fromkeys(net.labels, 1)), Schema()), Monitor()
    )


@pytest.mark.slow
def test_the_best_model_and_the_patience_survive_a_stop(tmp_path, monkeypatch):
    script = iter([0.7, 0.65, Stopped(15), 0.6, 0.69, 0.9])

    def scripted(truth, predicted):
        if isinstance(value := next(script), Stopped):
            raise value
        return value

    monkeypatch.setattr(validation, "micro_f1", scripted)
    with pytest.raises(Stopped):
        make_loop(tmp_path, epochs=9, patience=3).run()
    best = (tmp_path / "best.safetensors").read_bytes()
    resumed = make_loop(tmp_path, epochs=9, patience=3)
    resumed.run()
    assert [record["val_micro_f1"] for record in resumed.progress.history] == [0.7, 0.65, 0.6, 0.69]
    assert resumed.progress.step == 4
    assert (tmp_path / "best.safetensors").read_bytes() == best


@pytest.mark.slow
def test_the_average_is_what_is_kept_and_does_not_disturb_training(tmp_path):
    from core_tf.runs import tensors

    for name, averaged in (("latest", False), ("average", True)):
        keras.utils.set_random_seed(0)
        options = {"max_steps": 60, "validation_steps": 30, "learning_rate": 1e-4, "average_weights": averaged}
        make_loop(tmp_path / name, **options).run()
    latest, average = (
        tensors.read_values(max(tmp_path.glob(f"{name}/checkpoints/*"))) for name in ("latest", "average")
    )
    kept, bias = tensors.read_values(tmp_path / "average" / "best.safetensors"), "head/classifier/bias"
    np.testing.assert_allclose(average[bias], latest[bias], atol=1e-6)
    np.testing.assert_array_equal(kept[bias], average[f"average/{bias}"])
    assert 0.8 < kept[bias][2] / latest[bias][2] < 0.999  # No row has this label, so its bias only falls.


@pytest.mark.slow
@pytest.mark.both_stacks
def test_float16_lowers_its_loss_scale_until_the_step_is_finite(tmp_path):
    training = make_loop(tmp_path, {"precision": "float16"}, max_steps=1)
    training.progress.loss_scale = 2.0**24
    training.run()
    assert training.progress.step == 1 and 1 < training.progress.loss_scale < 2.0**24


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-9] + bytes(range(9))])
def test_a_damaged_checkpoint_is_passed_over(tmp_path, damage, caplog):
    weight = tf.Variable(tf.zeros(99))
    checkpoints = Checkpoints(tmp_path)
    for step in (1, 2, 3):
        checkpoints.save({"weight": np.full(99, step, np.float32)}, {"step": step})
    older, newest = sorted(tmp_path.iterdir())
    newest.write_bytes(damage(newest.read_bytes()))
    assert checkpoints.restore({"weight": weight}) == {"step": 2}
    assert (weight.numpy() == 2).all()
    assert newest.name in caplog.text


def test_writes_in_the_background_hold_nothing_up_and_none_follows_a_failure():
    writer, may_go_on, written = Writer(in_background=True), threading.Event(), []

    def fill_disk():
        raise OSError("No space left")

    for write in (may_go_on.wait, lambda: written.append("best"), fill_disk, lambda: written.append("checkpoint")):
        writer.do(write)
    writer.check()
    assert not written
    may_go_on.set()
    with pytest.raises(OSError, match="No space left"):
        writer.close()
    assert written == ["best"]


@pytest.mark.slow
def test_a_loss_that_is_not_finite_stops_and_keeps_the_last_good_state(tmp_path):
    from core_tf.runs import tensors

    run = tmp_path / "run"
    wild = ("--learning_rate=1e30", "--max_steps=20", "--validation_steps=1")
    assert cli("train", f"--train={TICKETS}", f"--run_dir={run}", *SMALL, *wild).refused_with(
        "not finite", "--learning_rate"
    )
    saved = [run / "best.safetensors", *(run / "checkpoints").iterdir()]
    assert all(np.abs(value).max() < 100 for path in saved for value in tensors.read_values(path).values())
