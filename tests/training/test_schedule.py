import numpy as np
import pytest

from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.feed import Tokenized
from core_tf.training.resolve.schedule import Schedule


@pytest.mark.parametrize("buckets", [False, True])
@pytest.mark.parametrize("rows", [1, 9, 437])
def test_each_row_once_an_epoch_from_any_step(rows, buckets):
    plan = Schedule(
        np.random.default_rng(0).integers(0, 99, rows), TrainingOptions(batch_size=4, length_buckets=buckets)
    )
    batches = [batch.tolist() for batch in plan.batches()]
    for start in range(0, plan.total_steps, plan.steps_per_epoch):
        assert sorted(sum(batches[start : start + plan.steps_per_epoch], [])) == list(range(rows))
    for step in (1, plan.steps_per_epoch, plan.total_steps - 1, plan.total_steps + 1):
        assert [batch.tolist() for batch in plan.batches(step)] == batches[step:]


@pytest.mark.parametrize(
    ("options", "steps"),
    [({}, 30), ({"max_steps": 99}, 99), ({"epochs": 2, "max_steps": 99}, 20), ({"epochs": 2, "min_steps": 45}, 50)],
)
def test_length_of_training(options, steps):
    assert Schedule([1] * 320, TrainingOptions(**options)).total_steps == steps


@pytest.mark.parametrize(("rows", "validations"), [(40, 7), (200, 7), (2500, 7), (10_887, 3), (50_000, 2)])
def test_small_data_is_not_validated_after_every_epoch(rows, validations):
    plan = Schedule([1] * rows, TrainingOptions(epochs=2, min_steps=1000))
    assert sum(map(plan.validates_after, range(plan.total_steps + 1))) == validations


def test_a_crop_is_the_start_and_any_stretch_of_a_long_text_and_all_of_a_short_one():
    data, random = Tokenized([np.arange(8), np.arange(3), np.arange(0)], np.eye(3)), np.random.default_rng(0)
    seen = {tuple(tuple(ids) for ids in data.cropped(6, random).ids) for _ in range(50)}
    assert seen == {((0, *range(start + 1, start + 6)), (0, 1, 2), ()) for start in range(3)}


def test_a_fold_is_left_out_at_first_and_then_catches_up():
    plan = Schedule([1] * 100, TrainingOptions(epochs=10, batch_size=10), fold=range(80, 100))
    steps = list(plan.batches())
    first, second = (np.concatenate(part) for part in (steps[: plan.fold_steps], steps[plan.fold_steps :]))
    assert len(steps) == 100 and set(first) == set(range(80)) and np.mean(second >= 80) == pytest.approx(0.5, abs=0.05)
    assert all(map(np.array_equal, plan.batches(75), steps[75:])) and plan.steps_with_folds(3) == 240
