import dataclasses

import numpy as np
import pytest

from core_tf.answers.decision import Decision
from core_tf.reporting.comparison import moved_labels
from core_tf.runs.folder import RunFolder
from core_tf.runs.trained_rows import TrainedRows
from tests.support import TICKETS, cli, publish_rule


def against(run, other, *flags):
    return cli("evaluate", f"--run_dir={run}", f"--against={other}", *flags)


@pytest.mark.slow
def test_a_run_that_never_gives_one_label_is_worse_by_that_label(run_dir, run_copy):
    model = RunFolder(run_dir).published()
    publish_rule(run_copy, Decision((1.1, *model.decision.thresholds[1:])))
    summary = against(run_dir, run_copy).json
    comparison, (low, high) = summary["against"], summary["micro_f1_interval"]
    assert summary["baseline"]["micro_f1"] < low < summary["micro_f1"] < high
    assert "training rows" in summary["baseline"]["method"]
    assert comparison["micro_f1"] == cli("evaluate", f"--run_dir={run_copy}").json["micro_f1"]
    assert comparison["difference"] == pytest.approx(summary["micro_f1"] - comparison["micro_f1"])
    assert 0 <= comparison["interval"][0] < comparison["difference"] < comparison["interval"][1]
    assert [(moved["label"], moved["f1"]) for moved in comparison["labels"]] == [(model.labels[0], 0)]


@pytest.mark.slow
def test_labels_are_matched_by_name_and_through_the_label_map(run_dir, run_copy, tmp_path):
    other = RunFolder(run_copy)
    model, weights = other.open_model()
    other.publish(dataclasses.replace(model, labels=("old name", *model.labels[1:])), weights)
    result = against(run_dir, run_copy)
    assert {moved["label"] for moved in result.json["against"]["labels"]} == {"old name", model.labels[0]}
    assert "Only one of the runs knows" in result.err and "'old name'" in result.err

    other.store_manifest(dataclasses.replace(other.manifest, label_map={model.labels[0]: "old name"}))
    renamed = against(run_copy, run_dir, f"--data={TICKETS}").json["against"]
    assert (renamed["difference"], renamed["interval"], renamed["labels"]) == (0, [0, 0], [])
    assert (renamed["trained_rows"], renamed["unseen"]["rows"]) == (163, 40)


@pytest.mark.slow
def test_held_out_rows_that_the_other_run_trained_on_are_left_out(run_dir, run_copy):
    other = RunFolder(run_copy)
    rows = other.held_out("test")
    TrainedRows.of(rows[:15], None).write(other.trained_rows_file)
    result = against(run_dir, run_copy)
    assert result.json["against"]["rows"] == len(rows) - 15
    assert "leaves out 15 rows" in result.err and "too few" in result.err
    TrainedRows.of(rows, None).write(other.trained_rows_file)
    assert against(run_dir, run_copy).refused_with("trained on all", "--data")


def test_the_other_run_must_exist(run_dir, tmp_path):
    assert against(run_dir, tmp_path).refused_with(str(tmp_path), "not a run folder")


def test_a_label_of_one_row_does_not_lead_the_labels_that_moved():
    truth = np.array([[1, 1, 1]] + [[0, 1, 1]] * 9, bool)
    worse = truth.copy()
    worse[0, 0] = worse[:3, 1] = False
    assert [(moved["label"], moved["fewer_mistakes"]) for moved in moved_labels(truth, truth, worse, "abc")] == [
        ("b", 3),
        ("a", 1),
    ]
