import copy
import gc
import json
import os
import pickle
import random
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils import estimator_checks

from core_tf import CoreClassifier, UserError
from core_tf.data.reading import in_memory
from core_tf.data.reading.reader import read_examples
from tests.support import RELEASED, ROOT, TEXTS, TICKETS, cli, write_jsonl, write_texts

ROWS = read_examples(TICKETS)
X, Y = [row.text for row in ROWS], [list(row.labels) for row in ROWS]
CUES = {"login": "password", "billing": "refund", "delivery": "parcel"}
SETS = [[label for bit, label in enumerate(CUES) if row >> bit & 1] for row in range(48)]
CUED = [" ".join([*map(CUES.get, labels), f"note {row}"]) for row, labels in enumerate(SETS)]
FRAME = pd.DataFrame([{label: int(label in labels) for label in CUES} for labels in SETS])


def quick_svm():
    return CoreClassifier(model="br", options={"svm_c": [4]})


@pytest.fixture(scope="module")
def on_frame():
    return quick_svm().fit(pd.DataFrame({"body": CUED}), FRAME)


def test_nan_in_y_is_neither_learnt_nor_scored_as_a_no():
    partly = FRAME.astype(float)
    partly.loc[8:, "billing"] = np.nan
    estimator = quick_svm().fit(CUED, partly, validation=([f"{text} again" for text in CUED], partly))
    assert estimator.predict(CUED[8:])[:, 1].tolist() == FRAME["billing"][8:].tolist()
    assert estimator.score(CUED, partly) == 1


def run_python(program, *arguments, **env):
    host = {name: value for name, value in os.environ.items() if not name.startswith(("TF_", "HF_HUB_VERB"))}
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, cwd=ROOT, env={**host, **env}
    )
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.slow
def test_grid_search_on_a_matrix_then_save_and_load(tmp_path):
    matrix = np.pad(MultiLabelBinarizer().fit_transform(Y), [(0, 0), (1, 0)])
    options = {"head_rate_factor": 10, "fit_threshold": True}
    estimator = CoreClassifier(
        recipe=ROOT / "experiments" / "quick.flags", model="bert_mean", max_steps=30, options=options
    )
    assert clone(estimator).get_params() == estimator.get_params()
    one_split = [(np.arange(150), np.arange(150, 200))]
    search = GridSearchCV(estimator, {"learning_rate": [1e-9, 1e-3]}, scoring="f1_micro", cv=one_split).fit(X, matrix)
    assert search.best_params_ == {"learning_rate": 1e-3} and search.best_score_ > 0.45

    search.best_estimator_.save(tmp_path / "saved")
    loaded = CoreClassifier.load(tmp_path / "saved")
    assert np.array_equal(loaded.predict(TEXTS), search.predict(TEXTS))
    assert loaded.predict_proba(TEXTS).shape == (4, 8) and not loaded.predict_proba(TEXTS)[:, 0].any()
    with pytest.raises(UserError, match="exists already"):
        loaded.save(tmp_path / "saved")


@pytest.mark.slow
def test_it_agrees_with_the_verbs_on_their_run(run_dir, tmp_path):
    estimator = CoreClassifier.load(run_dir)
    rows = cli("predict", f"--run_dir={run_dir}", f"--data={write_texts(tmp_path / 'd.jsonl', TEXTS)}").rows
    assert estimator.predict(TEXTS) == [sorted(row["labels"]) for row in rows]
    expected = [[row["scores"][name] for name in estimator.classes_] for row in rows]
    np.testing.assert_allclose(estimator.predict_proba(TEXTS), expected, atol=1e-6)
    assert estimator.score(X, Y) == cli("evaluate", f"--run_dir={run_dir}", f"--data={TICKETS}").json["micro_f1"]


def test_the_forms_of_y():
    import pandas as pd
    from scipy.sparse import csr_matrix

    def labels(y):
        return [example.labels for example in in_memory.examples(["x", "y"], y)]

    assert labels(pd.DataFrame({"a": [1, 1], "b": [False, True]})) == labels(["a", ("a", "b")]) == [("a",), ("a", "b")]
    assert labels(csr_matrix([[0, 1], [0, 0]])) == labels([[0, 1], [0, 0]]) == [("1",), ()]


@pytest.mark.parametrize(
    ("x", "y", "cause"),
    [
        ("one text", ["a"], "list of texts"),
        ([None], ["a"], r"X\[0\]"),
        (["x"], ["a", "b"], "must match"),
        (["x"], [[0, 2]], "only 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(x, y, cause):
    with pytest.raises(UserError, match=cause):
        CoreClassifier().fit(x, y)


def test_an_unfitted_model_and_unknown_settings_are_refused():
    with pytest.raises(NotFittedError):
        CoreClassifier().predict(["x"])
    with pytest.raises(UserError, match="no_such"):
        CoreClassifier(options={"no_such": 1}).fit(X, Y)
    with pytest.raises(UserError, match="englsh is not one of accurate, english"):
        CoreClassifier(recipe="englsh").fit(X, Y)


def test_it_passes_scikit_learns_checks_that_need_no_numeric_input():
    assert is_classifier(CoreClassifier())
    names = "estimator_cloneable estimator_repr estimator_tags_renamed valid_tag_types mixin_order estimators_unfitted"
    names += " no_attributes_set_in_init parameters_default_constructible get_params_invariance set_params"
    for name in [*names.split(), "do_not_raise_errors_in_init_or_set_params"]:
        getattr(estimator_checks, f"check_{name}")("CoreClassifier", CoreClassifier())


def test_a_perfect_model_scores_one_in_every_form_of_y(on_frame):
    forms = [FRAME, FRAME.values, FRAME[sorted(CUES)], pd.Series(FRAME.values.tolist()), FRAME.to_dict("records")]
    for y in (*forms, SETS, ["|".join(names) or [] for names in SETS]):
        assert on_frame.score(np.array(CUED)[:, None], y) == 1
    with pytest.raises(UserError, match="2 columns"):
        on_frame.score(CUED, FRAME.values[:, :2])
    with pytest.raises(UserError, match=r"6 of the 48 rows are blank.* write \[\]"):
        on_frame.score(CUED, list(map("|".join, SETS)))


def test_a_frames_column_answers_under_its_own_name_though_the_label_map_renames_it(tmp_path):
    (path := tmp_path / "map.json").write_text(json.dumps({FRAME.columns[0]: "renamed"}))
    estimator = quick_svm()
    estimator.set_params(options={**(estimator.options or {}), "label_map": path}).fit(CUED, FRAME)
    assert (estimator.predict(CUED) == FRAME.values).all()


@pytest.mark.slow
def test_joined_names_are_fitted_as_names_and_fit_changes_no_parameter_or_global_generator():
    estimator, states = quick_svm(), (random.getstate(), np.random.get_state()[1].tolist())
    before = copy.deepcopy(estimator.get_params())
    assert estimator.fit(CUED, ["|".join(names) or [] for names in SETS]).predict(CUED) == list(map(sorted, SETS))
    assert estimator.get_params() == before and (random.getstate(), np.random.get_state()[1].tolist()) == states
    assert cross_val_score(estimator, CUED, SETS, cv=KFold(2)).min() > 0.9


def test_a_copy_stands_alone(on_frame, tmp_path):
    joblib.dump(on_frame, tmp_path / "model.joblib")
    for other in (copy.deepcopy(on_frame), joblib.load(tmp_path / "model.joblib")):
        np.testing.assert_array_equal(other.predict_proba(CUED), on_frame.predict_proba(CUED))
        assert other.tune(min_labels=3).predict([""]).tolist() == [[1, 1, 1]]
    assert on_frame.predict([""]).tolist() == [[0, 0, 0]]
    assert pickle.loads(pickle.dumps(quick_svm())).get_params() == quick_svm().get_params()


@pytest.mark.slow
def test_tune_explain_and_export_are_the_verbs_and_leave_a_loaded_folder_alone(run_copy, tmp_path):
    estimator, run = CoreClassifier.load(run_copy), f"--run_dir={run_copy}"
    untuned, before = CoreClassifier.load(run_copy), (run_copy / "best.safetensors").read_bytes()
    estimator.tune(X[:80], Y[:80], objective="macro_f1", per_label=True)
    assert (run_copy / "best.safetensors").read_bytes() == before
    data = write_jsonl(tmp_path / "d.jsonl", [{"text": x, "labels": y} for x, y in zip(X[:80], Y[:80])])
    assert cli("tune", run, f"--data={data}", "--objective=macro_f1", "--per_label").json == estimator.tuning_

    explained = json.loads(json.dumps(estimator.explain(TEXTS[:1])))
    assert explained == cli("explain", run, f"--text={TEXTS[0]}", "--json").rows
    served = tf.saved_model.load(str(estimator.export(tmp_path / "served")))
    answer = served.signatures["serving_default"](text=tf.constant(X))
    names = [
        sorted(row[given].astype(str)) for row, given in zip(answer["label_names"].numpy(), answer["predicted"].numpy())
    ]
    assert names == estimator.predict(X) != untuned.predict(X)
    assert copy.deepcopy(untuned).predict(X) == untuned.predict(X)  # Though its folder was tuned since.


@pytest.mark.slow
def test_a_pipeline_is_cross_validated_in_two_processes():
    pipeline = make_pipeline(ColumnTransformer([("text", "passthrough", ["body"])]), quick_svm())
    try:
        predicted = cross_val_predict(pipeline, pd.DataFrame({"queue": "north", "body": CUED}), FRAME, cv=2, n_jobs=2)
    finally:
        get_reusable_executor().shutdown()
    np.testing.assert_array_equal(predicted, FRAME)


TWO_ESTIMATORS = """
import logging, os, pickle, sys, warnings
from pathlib import Path
from core_tf import CoreClassifier
from core_tf.data.reading.reader import read_examples
import tensorflow
environment = dict(os.environ)
logging.basicConfig()
logging.getLogger("core_tf").setLevel("INFO")
rows = read_examples(Path("data/tickets/tickets.csv"))
X, y = [row.text for row in rows], [row.labels for row in rows]
first = CoreClassifier(recipe="tiny", max_steps=3).fit(X, y)
before = first.predict_proba(X)
second = CoreClassifier(recipe="tiny", model="core", max_steps=3).fit(X, y)
assert (first.predict_proba(X) == before).all() and (second.predict_proba(X) != before).any()
Path(sys.argv[1]).write_bytes(pickle.dumps((first, X, before)))
assert {name for name in os.environ.keys() - environment.keys() if not name.startswith("KMP_")} == set()
assert not any(logging.getLogger(name).filters for name in ("tensorflow", "absl", "huggingface_hub"))
"""


@pytest.mark.slow
def test_two_estimators_share_two_replicas_leave_the_host_alone_and_a_pickle_outlives_them(tmp_path):
    result = run_python(TWO_ESTIMATORS, tmp_path / "model.pickle", CORE_TF_CPU_REPLICAS="2")
    assert result.stderr.count("2 replicas") == 2
    estimator, texts, scores = pickle.loads((tmp_path / "model.pickle").read_bytes())
    np.testing.assert_allclose(estimator.predict_proba(texts), scores, atol=1e-4)


@pytest.mark.slow
def test_a_fit_leaves_no_weight_and_no_graph_behind():
    def alive():
        gc.collect()
        return sum(type(each).__name__ in ("ResourceVariable", "FuncGraph") for each in gc.get_objects())

    counts = []
    for _ in range(2):
        CoreClassifier(encoder=str(RELEASED / "toy-bert"), max_length=24, max_steps=1).fit(CUED, SETS).predict(CUED)
        counts.append(alive())
    assert counts[1] <= counts[0]


@pytest.mark.parametrize("classes", [["bug", "billing", "login"], [7, 0, 10]])
@pytest.mark.slow
def test_a_plain_column_of_classes_gets_one_class_for_each_record(toy_bert, classes, tmp_path):
    titles = ["the app crashes", "charged twice", "password reset"]
    X = [{"id": row, "title": titles[row % 3], "body": f"ticket {row}"} for row in range(45)]
    y, options = np.array(classes * 15), {"head_rate_factor": 20}
    model = CoreClassifier(model="bert_peak", encoder=str(toy_bert), max_steps=30, learning_rate=1e-3, options=options)
    with pytest.raises(UserError, match="sample_weight is not supported"):
        model.fit(X, y, sample_weight=np.arange(45))
    model.fit(X, y).save(tmp_path / "run")
    assert model.predict(X).tolist() == y.tolist() and model.classes_.tolist() == sorted(classes)
    assert model.score(X, y) == 1 and len(model.predict(X[:1], top_k=2)[0]) == 2
    texts = write_texts(tmp_path / "texts.jsonl", ["", "nothing of the kind", " ".join(titles)])
    assert [len(row["labels"]) for row in cli("predict", f"--run_dir={tmp_path}/run", f"--data={texts}").rows] == [
        1
    ] * 3
    with pytest.raises(UserError, match="'title', 'body'"):
        model.tag([{"title": "no body"}])
