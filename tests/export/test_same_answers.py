"""A run, its SavedModel and its ONNX export agree on calibration, structure, sure answers and restrictions."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

from core_tf import CoreClassifier, Tagger
from core_tf.answers.calibration import Calibration
from core_tf.answers.constraints import Constraints
from core_tf.answers.decision import Decision, SureRule
from core_tf.data.labels.structure import Structure
from core_tf.data.reading.reader import read_examples
from core_tf.runs.folder import RunFolder
from tests.serving.test_serve import running
from tests.support import TEXTS, TICKETS, cli

SAMPLE = [*TEXTS, *(row.text for row in read_examples(TICKETS)[::4])]
MARKUP = "<b>`x`|y"


@pytest.fixture(scope="module")
def folders(run_dir, tmp_path_factory):
    """The shared run with every feature of an answer, and its two exports."""
    root = tmp_path_factory.mktemp("features")
    run = RunFolder(shutil.copytree(run_dir, root / "run"))
    model, weights = run.open_model()
    names = model.labels
    structure = Structure({names[3]: names[0], names[4]: names[3]}, dict.fromkeys(names[5:], MARKUP), [MARKUP])
    run.store_manifest(dataclasses.replace(run.manifest, structure=structure))
    changes = {
        "constraints": Constraints.of(run.labels),
        "calibration": Calibration((0, 0.1, 0.9, 1), (0, 0.2, 0.8, 1)),
        "decision": Decision((0.9, 0.2, 0.5, 0.6, 0.3, 0.6, 0.3), 2, sure=SureRule(0.02)),
    }
    run.publish(dataclasses.replace(model, **changes), weights)
    for folder, form in (("saved", "saved_model"), ("tickets", "onnx")):
        assert cli("export", f"--run_dir={run.path}", f"--export_dir={root / folder}", f"--to={form}").code == 0
    return root


@pytest.mark.slow
@pytest.mark.both_stacks
def test_every_way_of_asking_gives_the_same_answers(folders):
    model, tagger = CoreClassifier.load(folders / "run"), Tagger(folders / "tickets")
    names, signatures = RunFolder(folders / "run").labels.names, tf.saved_model.load(folders / "saved" / "1").signatures
    with running(folders / "tickets") as server:
        for limits in ({}, {"without_labels": [names[3]]}, {"only_labels": list(names[2:6])}):
            expected = model.tag(SAMPLE, **limits)
            lists = {name: tf.constant(limits.get(name, []), tf.string) for name in ("only_labels", "without_labels")}
            saved = signatures["restricted" if limits else "serving_default"]
            saved = {
                name: value.numpy()
                for name, value in saved(text=tf.constant(SAMPLE), **lists if limits else {}).items()
            }
            served = server.ask("/v1/models/tickets:predict", {"inputs": SAMPLE, **limits})[1]["outputs"]
            for outputs in (saved, served):
                assert [set(np.compress(row, names)) for row in outputs["predicted"]] == [
                    {*row["labels"]} for row in expected
                ]
                assert list(outputs["sure"]) == [row["sure"] for row in expected]
                np.testing.assert_allclose(
                    np.array(outputs["scores"])[:, np.argsort(names)], model.predict_proba(SAMPLE), atol=1e-4
                )
            assert (
                tagger.predict(SAMPLE, **limits)
                == model.predict(SAMPLE, **limits)
                == [sorted(row["labels"]) for row in expected]
            )
            tagged = server.ask("/tag", {"texts": SAMPLE, **limits})[1]["answers"]
            assert [{**row, "scores": 0} for row in tagged] == [{**row, "scores": 0} for row in expected]
        assert len({row["sure"] for row in expected}) == 2
        assert server.metric("answers_total", sure="false") == 6 * sum(not row["sure"] for row in expected)
        assert server.ask("/v1/models/tickets:predict", {"inputs": ["a"], "only_labels": ["nope"]})[0] == 400
        drifts = [
            server.ask("/v1/models/tickets:drift", {"inputs": SAMPLE})[1],
            tagger.drift(SAMPLE),
            model.drift(SAMPLE),
        ]
    assert len({json.dumps([each["distance"], each["moved"], each["rows"]]) for each in drifts}) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="nope"):
        signatures["restricted"](text=tf.constant(["a"]), **{**lists, "without_labels": tf.constant(["nope"])})
    (explained,), (tagged,) = model.explain(SAMPLE[:1]), model.tag(SAMPLE[:1])
    assert {name: label["score"] for name, label in explained["labels"].items()} == tagged["scores"]


@pytest.mark.slow
def test_the_cards_and_the_report_show_them_and_hold_no_text(folders):
    run = RunFolder(folders / "run")
    for folder, command in (("saved", "tensorflow_model_server"), ("tickets", "core-tf serve --model_dir=tickets")):
        card = (folders / folder / "1" / "README.md").read_text()
        assert all(
            part in card for part in (command, "95% interval", "Sure rows", f"`` {MARKUP} ``", "Training began on 20")
        )
        assert all(f"`{name}`" in card for name in run.labels.names) and str(folders) not in card
    exported = (folders / "tickets" / "1" / "tagger.json").read_text() + card
    assert not any(row.text in exported for split in ("val", "test") for row in run.held_out(split))
    assert cli("report", f"--run_dir={run.path}").code == 0
    page = (run.path / "report.html").read_text()
    assert (
        all(part in page for part in ("Accuracy and coverage", "The tree", "<details open>", "&lt;b&gt;"))
        and MARKUP not in page
    )
