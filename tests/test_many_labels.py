"""Every verb on a model with a shortlist: one with 300 labels, and one past the limit up to which all are scored."""

import csv
import html
import itertools
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import tensorflow as tf

from core_tf import CoreClassifier, Tagger, UserError
from core_tf.runs.folder import RunFolder
from core_tf.serving.http import predict_json, rest
from core_tf.serving.predictor import OnnxPredictor
from core_tf.training.finish import shortlist
from tests.support import cli, write_jsonl, write_texts

pytestmark = pytest.mark.slow
HOSTILE = "</script><img src=x onerror=alert(1)>"


class Corpus:
    """Made-up rows. For each of its two labels, a text holds the name, or else a word that goes with the label."""

    def __init__(self, toy_bert):
        words = [
            word for word in (toy_bert / "vocab.txt").read_text("utf-8").split() if re.fullmatch("[a-z]{4,}", word)
        ]
        words = sorted({word.removesuffix("s")[:7]: word for word in words}.values())
        self.cues, self.filler = words[:300], words[300:340]
        self.name_parts = words[340:]
        self.names = [f"{first}-{second}" for first in self.name_parts[:15] for second in self.name_parts[15:35]]

    def rows(self, count, seed):
        random, rows = np.random.default_rng(seed), []
        for row in range(count):
            labels = [row % 300, (row + 1 + random.integers(299)) % 300]
            words = [self.names[label] if random.random() < 0.5 else self.cues[label] for label in labels]
            text = " ".join(random.permutation([*words, *random.choice(self.filler, 5)]))
            rows.append({"text": text, "labels": [self.names[label] for label in labels]})
        return rows


@pytest.fixture(scope="module")
def corpus(toy_bert):
    return Corpus(toy_bert)


def trained(folder, corpus, toy_bert, *flags):
    """Trains for a few steps, so that the words and the names must do the work. Gives the command."""
    files = {
        name: write_jsonl(folder / f"{name}.jsonl", corpus.rows(n, n)) for name, n in (("train", 1500), ("val", 150))
    }
    write_jsonl(folder / "test.jsonl", corpus.rows(100, 0))
    command = (
        *("train", "--recipe=tiny", f"--encoder={toy_bert}", "--few_rows=0", "--max_steps=10", "--max_length=16"),
        *(f"--train={files['train']}", f"--val={files['val']}", *flags),
    )
    result = cli(*command, f"--run_dir={folder / 'run'}")
    assert result.json["best"]["blend"]["val_micro_f1"] > result.json["best"]["val_micro_f1"] + 0.3
    assert "learns from 320 of the" in result.err and "A GPU would" in result.err
    return command


@pytest.fixture(scope="module")
def hundreds(tmp_path_factory, corpus, toy_bert):
    folder = tmp_path_factory.mktemp("hundreds")
    return folder, trained(folder, corpus, toy_bert)


@pytest.fixture(scope="module")
def thousands(tmp_path_factory, corpus, toy_bert):
    """The same rows, and 10,000 more labels that are only declared."""
    folder, parts = tmp_path_factory.mktemp("thousands"), corpus.name_parts
    names = [HOSTILE, *map(" ".join, itertools.product(parts[35:55], parts[55:75], parts[75:100]))]
    (folder / "labels.json").write_text(json.dumps(dict.fromkeys([*corpus.names, *names], "")))
    trained(folder, corpus, toy_bert, f"--labels={folder / 'labels.json'}")
    return folder


def answers_of_all_three(folder, corpus, tmp_path):
    """Gives the scores above 0 and the labels of the run, its ONNX export and its SavedModel, in two windows."""
    long = " ".join([*corpus.filler * 14, corpus.names[7]])  # Only the second window has the name.
    texts = ["", "-", long, *(row["text"] for row in corpus.rows(70, 5))]
    run, data = (f"--run_dir={folder / 'run'}", "--windows=2"), f"--data={write_texts(tmp_path / 'new.jsonl', texts)}"
    for kind in ("onnx", "saved_model"):
        result = cli("export", *run, f"--export_dir={tmp_path / kind}", f"--to={kind}")
        assert result.code == 0, result.err
    by_run, by_onnx = (cli("predict", *model, data).rows for model in (run, [f"--model_dir={tmp_path / 'onnx'}"]))
    saved = tf.saved_model.load(str(tmp_path / "saved_model" / "1"))
    served = {name: value.numpy() for name, value in saved.signatures["serving_default"](tf.constant(texts)).items()}
    names = np.char.decode(served["label_names"].astype(bytes))
    by_graph = [
        {"labels": own[chosen].tolist(), "scores": dict(zip(own, scores))}
        for own, chosen, scores in zip(names, served["predicted"], served["scores"])
    ]
    assert by_run[2]["scores"][corpus.names[7]] > 0.01
    for others in (by_onnx, by_graph):
        assert len(others) == len(by_run) == len(texts)
        for own, other in zip(by_run[2:], others[2:]):  # In a text without terms, equal scores have no order.
            likely = {name: score for name, score in own["scores"].items() if score > 0.02}
            assert {name: other["scores"][name] for name in likely} == pytest.approx(likely, abs=1e-4)
            assert sorted(own["labels"]) == sorted(other["labels"]) and len(own["scores"]) == len(other["scores"])
    return by_run


@pytest.mark.both_stacks
def test_up_to_the_limit_every_label_has_a_score_and_both_exports_agree(hundreds, corpus, tmp_path):
    rows = answers_of_all_three(hundreds[0], corpus, tmp_path)
    assert {len(row["scores"]) for row in rows} == {300}
    assert max(sum(score > 0 for score in row["scores"].values()) for row in rows) == 64

    tagger, (row,) = Tagger(tmp_path / "onnx"), corpus.rows(1, 5)
    best_five = tagger.classes_[np.argsort(-tagger.predict_proba([row["text"]])[0])[:5]].tolist()
    assert tagger.predict([row["text"]], top_k=5) == [best_five] and set(best_five[:2]) == set(row["labels"])
    with pytest.raises(UserError, match="top_k=0"):
        tagger.predict([row["text"]], top_k=0)
    too_many = cli("predict", f"--model_dir={tmp_path / 'onnx'}", f"--data={tmp_path / 'new.jsonl'}", "--top_k=99")
    assert len(too_many.rows[0]["labels"]) == 64 and too_many.err.count("shortlists 64 labels") == 1


def test_past_the_limit_only_the_shortlist_has_scores(thousands, corpus, tmp_path):
    rows = answers_of_all_three(thousands, corpus, tmp_path)
    assert {len(row["scores"]) for row in rows} == {64}

    model, data = f"--model_dir={tmp_path / 'onnx'}", f"--data={tmp_path / 'new.jsonl'}"
    table = list(csv.DictReader(cli("predict", model, data, "--output_format=csv").out.lstrip("\ufeff").splitlines()))
    assert list(table[5]) == ["id", "text", "labels", "shortlist", "scores"]
    assert table[5]["shortlist"].split("|")[:2] == list(rows[5]["scores"])[:2] and table[5]["scores"].count("|") == 63

    predictor, request = OnnxPredictor(tmp_path / "onnx"), rest.Asked([table[5]["text"]])
    (served,) = predict_json.answer(request, predictor.predict(request.texts), predictor)["predictions"]
    assert served["label_names"][0] == rows[5]["labels"][0] and {len(column) for column in served.values()} == {64}


def test_evaluate_explain_and_review(hundreds, corpus, tmp_path):
    folder, _ = hundreds
    run, rows = f"--run_dir={folder / 'run'}", corpus.rows(100, 0)
    figures = cli("evaluate", run, f"--data={folder / 'test.jsonl'}", f"--against={folder / 'run'}").json
    assert min(figures["precision_at_1"], figures["recall_at_5"], figures["shortlist_recall"]) > 0.85
    assert figures["against"]["micro_f1"] == pytest.approx(figures["micro_f1"])

    named, cued = corpus.names[3], corpus.names[250]
    text = f"{' '.join(corpus.filler[:20])} {named} {corpus.cues[250]}"  # Past the encoder's 14 tokens.
    (explained,) = cli("explain", run, f"--text={text}", "--json", "--threshold=0").rows
    (predicted,) = cli("predict", run, f"--data={write_texts(tmp_path / 'one.jsonl', [text])}").rows
    evidence = explained["labels"]
    assert "names" in evidence[named]["found_by"] and "words" in evidence[cued]["found_by"]
    assert "names" not in evidence[cued]["found_by"]
    assert explained["words"][np.argmax(evidence[cued]["weights"])] == corpus.cues[250]
    assert evidence[cued]["score"] == pytest.approx(predicted["scores"][cued], abs=1e-5)

    right, rows[4]["labels"] = rows[4]["labels"], [corpus.names[200], "a new label"]
    rows += [{"text": row["text"], "labels": []} for row in corpus.rows(20, 9)]
    chosen = cli("review", run, f"--data={write_jsonl(tmp_path / 'mixed.jsonl', rows)}", "--rows=6").rows
    assert chosen[0]["text"] == rows[4]["text"] and set(right) & set(chosen[0]["suggested"])
    assert sum(not row["labels"] for row in chosen) == 1


def test_tuning_lasts_through_more_steps_and_a_new_run_starts_from_this_one(hundreds, corpus, tmp_path):
    folder, command = hundreds
    run = shutil.copytree(folder / "run", tmp_path / "run")
    assert "already finished" in cli(*command, f"--run_dir={run}").err
    tuned = cli("tune", f"--run_dir={run}", "--target_precision=0.95", "--per_label").json
    assert tuned["fitted_on"]["after"]["micro_precision"] >= 0.95
    longer = cli(*command, f"--run_dir={run}", "--max_steps=60")
    assert "Resuming from step 10" in longer.err and "Tuned again" in longer.err and longer.json["best"]["blend"]

    later = (*command, f"--run_dir={tmp_path / 'later'}", f"--init_from={run}", "--noblend_words")
    result = cli(*later, "--max_steps=1", "--learning_rate=1e-9")
    assert "300 labels kept" in result.err and "blend" not in result.json["best"]
    before, after = (RunFolder(path).open_model().weights["head/vectors"] for path in (run, tmp_path / "later"))
    np.testing.assert_allclose(before, after, atol=1e-5)
    (alone,) = cli("explain", f"--run_dir={tmp_path / 'later'}", f"--text={corpus.names[0]}", "--json").rows
    assert {tuple(own["found_by"]) for own in alone["labels"].values()} == {("encoder",)}


def test_no_row_vouches_for_a_promise_with_a_combiner_that_it_fitted(hundreds, tmp_path, monkeypatch):
    run, fitted_on = RunFolder(shutil.copytree(hundreds[0] / "run", tmp_path / "run")), []
    before, plain = dict(run.open_model().weights), cli("evaluate", f"--run_dir={run.path}").json

    def noting(outputs, targets, seed, fit=shortlist.fit_combiner):
        fitted_on.append(len(targets))
        return fit(outputs, targets, seed)

    monkeypatch.setattr(shortlist, "fit_combiner", noting)
    fair = cli("tune", f"--run_dir={run.path}", "--target_precision=0.9").json["fitted_on"]["before"]
    assert len(fitted_on) == 3 and sum(fitted_on) == 2 * 150  # Each row is left out of one fit.
    assert fair["micro_f1"] == pytest.approx(plain["micro_f1"], abs=0.1) and fair["micro_f1"] != plain["micro_f1"]
    np.testing.assert_equal(dict(run.open_model().weights), before)


def test_a_student_has_a_shortlist_too_and_learns_its_teachers(hundreds, tmp_path):
    folder, _ = hundreds
    flags = "--made_up_texts=0", "--epochs=5", "--learning_rate=2e-2", "--noblend_words", "--precision=float32"
    files = f"--teacher={folder / 'run'}", f"--train={folder / 'train.jsonl'}", f"--run_dir={tmp_path}"
    assert cli("train", "--recipe=fastest", *files, *flags).json["teacher"]["own_micro_f1"] > 0.5
    assert RunFolder(tmp_path).settings.model.model == "bert_shortlist"


def test_two_replicas_train_and_score_as_one_does(hundreds, tmp_path, monkeypatch):
    folder, command = hundreds
    predict = ("predict", f"--run_dir={tmp_path}", f"--data={folder / 'test.jsonl'}")
    with monkeypatch.context() as patch:
        patch.setenv("CORE_TF_CPU_REPLICAS", "2")
        result, on_two = cli(*command, f"--run_dir={tmp_path}"), cli(*predict).rows
    assert "2 replicas" in result.err and result.json["best"]["blend"]["val_micro_f1"] > 0.7
    assert [row["labels"] for row in on_two] == [row["labels"] for row in cli(*predict).rows]


def test_the_estimator_answers_as_the_verbs_do(hundreds, corpus):
    estimator, rows = CoreClassifier.load(hundreds[0] / "run"), corpus.rows(100, 0)
    texts, labels = [row["text"] for row in rows], [row["labels"] for row in rows]
    figures = cli("evaluate", f"--run_dir={hundreds[0] / 'run'}", f"--data={hundreds[0] / 'test.jsonl'}").json
    assert estimator.score(texts, labels) == pytest.approx(figures["micro_f1"])
    best = estimator.classes_[estimator.predict_proba(texts).argmax(axis=1)]
    assert estimator.predict(texts, top_k=1) == best[:, None].tolist()


def test_names_alone_serve_any_number_of_labels(thousands, corpus, toy_bert, tmp_path):
    flags = "--recipe=tiny", f"--encoder={toy_bert}", f"--labels={thousands / 'labels.json'}"
    assert cli("train", *flags, f"--run_dir={tmp_path / 'run'}").code == 0
    data = write_texts(tmp_path / "one.jsonl", [corpus.names[9].replace("-", " ")])
    assert cli("predict", f"--run_dir={tmp_path / 'run'}", f"--data={data}").rows[0]["labels"][0] == corpus.names[9]


SEARCH = """<script>
const names = () => [...document.querySelectorAll("#labels tbody .name")].map((cell) => cell.textContent);
const seen = { first: names().length };
function type(text) {
  document.getElementById("search").value = text;
  document.getElementById("search").dispatchEvent(new Event("input"));
}
type("ALERT(1)");
Object.assign(seen, { found: names(), count: document.getElementById("count").textContent });
type("");
document.querySelector("#labels th button").click();
Object.assign(seen, { sorted: names()[0], images: document.images.length });
document.body.textContent = JSON.stringify(seen);
</script>"""


def test_the_report_stays_small_and_its_table_can_be_searched(thousands, tmp_path):
    page = tmp_path / "report.html"
    result = cli("report", f"--run_dir={thousands / 'run'}", f"--data={thousands / 'test.jsonl'}", f"--output={page}")
    assert result.code == 0 and page.stat().st_size < 1_000_000, result.err
    if not (chromium := shutil.which("chromium")):
        pytest.skip("The search is tested in Chromium, which is not on the PATH.")
    page.write_text(page.read_text("utf-8").replace("</main>", f"</main>{SEARCH}"), "utf-8")
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    command = [chromium, "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet), "--dump-dom"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.DOTALL)[1]))
    assert seen == {"first": 1000, "found": [HOSTILE], "count": "1 of 10,301 labels.", "sorted": HOSTILE, "images": 0}
