"""The runtime without TensorFlow: `Tagger`, and `predict --model_dir`."""

import os
import pickle
import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from core_tf import CoreClassifier, Tagger, UserError
from core_tf.data.reading.reader import read_examples
from tests.support import ROOT, TEXTS, TICKETS, Result, cli, score_matrix, write_texts

LONG = "thanks a lot " * 25 + "the parcel was never delivered by the courier " * 30


@pytest.mark.parametrize("flags", [(), ("--top_k=2",), ("--threshold=0.3", "--windows=1")])
def test_predict_answers_from_an_export_as_from_its_run(tuned_run, model_dir, tmp_path, flags):
    data = f"--data={write_texts(tmp_path / 'd.jsonl', [*TEXTS, LONG])}"
    expected = cli("predict", f"--run_dir={tuned_run}", data, "--windows=3", *flags)
    result = cli("predict", f"--model_dir={model_dir / '1'}", data, *flags)
    np.testing.assert_allclose(score_matrix(result.rows), score_matrix(expected.rows), atol=1e-5)
    assert [(row["id"], row["labels"]) for row in result.rows] == [(row["id"], row["labels"]) for row in expected.rows]
    assert expected.err.endswith(result.err) and "1 texts were truncated" in result.err


def test_predict_reads_the_columns_that_training_read_and_writes_a_workbook(tuned_run, model_dir, tmp_path):
    tables = []
    for model in (f"--run_dir={tuned_run}", f"--model_dir={model_dir / '1'}"):
        flags = ("--windows=3", "--keep_columns", "--scores=none", f"--output={tmp_path / 'out.xlsx'}")
        assert cli("predict", model, f"--data={TICKETS}", *flags).code == 0
        tables.append(list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values))
    assert tables[0] == tables[1] and len(tables[0]) > 100


def test_predict_refuses_flags_that_would_do_nothing_and_warns_of_other_windows(run_dir, model_dir, tmp_path):
    run, model, data = f"--run_dir={run_dir}", f"--model_dir={model_dir}", write_texts(tmp_path / "d.jsonl", TEXTS)
    assert cli("predict").refused_with("--run_dir", "--model_dir")
    assert cli("predict", run, model).refused_with("Give one")
    assert cli("predict", run, "--threads=1").refused_with("only for --model_dir")
    assert cli("predict", model, "--xla").refused_with("only for --run_dir")
    assert cli("predict", f"--model_dir={run_dir}").refused_with("is a run", "--to=onnx")
    assert cli("predict", model, f"--output={model_dir / '1' / 'tagger.json'}").refused_with("overwrite")
    assert "thresholds are for --windows=3" in cli("predict", model, f"--data={data}", "--windows=1").err


def test_the_tagger_answers_as_the_estimator_does(tuned_run, model_dir):
    tagger, estimator = Tagger(str(model_dir / "1")), CoreClassifier.load(tuned_run)
    assert tagger.classes_.tolist() == estimator.classes_.tolist()
    assert tagger.predict(np.array(TEXTS)) == estimator.predict(TEXTS)
    np.testing.assert_allclose(tagger.predict_proba(iter(TEXTS)), estimator.predict_proba(TEXTS), atol=1e-5)
    assert tagger.predict([]) == [] and tagger.predict_proba([]).shape == (0, 7)
    for texts, cause in (("one text", "list of texts"), (["fine", None], r"\[1\] is null")):
        with pytest.raises(UserError, match=cause):
            tagger.predict(texts)


def test_the_folder_above_gives_the_newest_version_by_number(model_dir, tmp_path):
    for number, source in (("9", "1"), ("10", "2")):
        shutil.copytree(model_dir / source, tmp_path / "copy" / number)
    newest = Tagger(tmp_path / "copy")
    shutil.rmtree(tmp_path / "copy")
    float32, int8 = (Tagger(model_dir / version).predict_proba(TEXTS) for version in "12")
    np.testing.assert_allclose(newest.predict_proba(TEXTS), int8, atol=1e-6)
    assert 1e-5 < np.abs(float32 - int8).max() < 0.1


def test_int8_scores_do_not_depend_on_the_batch_the_order_or_the_threads(model_dir):
    texts = [example.text for example in read_examples(TICKETS)][:80] + [*TEXTS, LONG]
    one_thread, tagger = Tagger(model_dir, threads=1), Tagger(model_dir, threads=3)
    alone = np.concatenate([one_thread.predict_proba([text]) for text in texts])
    generator = random.Random(0)
    requests = [generator.choices(range(len(texts)), k=size) for size in (1, 1, 2, 5, 40, 200)]
    with ThreadPoolExecutor(4) as pool:
        for rows, scores in zip(
            requests, pool.map(lambda rows: tagger.predict_proba([texts[r] for r in rows]), requests)
        ):
            np.testing.assert_allclose(scores, alone[rows], atol=1e-6)


FORKING = """
import multiprocessing, os, sys, core_tf
tagger, texts = core_tf.Tagger(sys.argv[1], threads=2), ["I was charged twice."]
expected = tagger.predict(texts)
if not (child := os.fork()):
    assert tagger.predict(texts) == expected
    del tagger
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
for method in ("fork", "spawn"):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(tagger.predict, [texts] * 2) == [expected] * 2
"""


def test_a_tagger_works_in_other_processes_which_then_end(model_dir):
    subprocess.run([sys.executable, "-c", FORKING, model_dir], check=True, timeout=120)


def test_a_pickle_holds_the_model_that_was_loaded(model_dir, tmp_path):
    tagger = Tagger(shutil.copytree(model_dir / "1", tmp_path / "copy"))
    pickled = pickle.dumps(tagger)
    shutil.copytree(model_dir / "2", tmp_path / "copy", dirs_exist_ok=True)
    with pytest.raises(UserError, match="has changed or gone"):
        pickle.dumps(tagger)
    shutil.rmtree(tmp_path / "copy")
    assert pickle.loads(pickle.dumps(pickle.loads(pickled))).tag(TEXTS) == tagger.tag(TEXTS)


def test_a_script_that_the_vocabulary_lacks_draws_a_warning(model_dir, caplog):
    Tagger(model_dir).predict(["ฉันเข้าสู่ระบบไม่ได้ กรุณาช่วยตรวจสอบด้วย"])
    assert "their scores mean little" in caplog.text


@pytest.mark.slow
def test_the_light_install_is_small_and_tags_without_tensorflow(model_dir, run_dir, tmp_path):
    """Installs as docs/reference/install.md says, but with uv, which is quicker."""
    source, light = tmp_path / "source", tmp_path / "light"
    shutil.copytree(ROOT / "core_tf", source / "core_tf")
    for name in ("setup.cfg", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, light], check=True)
    locks = ["--constraint", ROOT / "requirements.lock", "--constraint", ROOT / "requirements-current.lock"]
    for arguments in (["--requirement", ROOT / "requirements-light.txt", *locks], ["--no-deps", source]):
        subprocess.run([uv, "pip", "install", "--quiet", "--python", light, *arguments], check=True)
    size = sum(path.lstat().st_size for path in light.rglob("*"))
    assert size < 330e6  # Of 400 MB, the rest is for pip itself and for bytecode.
    assert not any(light.glob("lib/*/site-packages/tensorflow*"))

    def run(program, *arguments):
        options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": ""}, "input": TEXTS[0], "text": True}
        done = subprocess.run([light / "bin" / program, *arguments], capture_output=True, **options)
        return Result(done.returncode, done.stdout, done.stderr)

    expected = Tagger(model_dir).predict(TEXTS[:1])
    program = f"import core_tf, core_tf.serving.http.server; print(core_tf.Tagger('{model_dir}').predict({TEXTS[:1]}))"
    assert run("python", "-c", program) == (0, f"{expected}\n", "")
    assert run("core-tf", "predict", f"--model_dir={model_dir}", "--output=out.xlsx").code == 0
    assert [
        sorted(run("core-tf", "predict", f"--model_dir={model_dir}", "--data=out.xlsx").rows[0]["labels"])
    ] == expected
    assert run("core-tf", "predict", f"--run_dir={run_dir}").refused_with("light install", "--no-deps")
    parquet = ROOT / "tests" / "data" / "files" / "hf_classlabel.parquet"
    assert run("core-tf", "predict", f"--model_dir={model_dir}", f"--data={parquet}").refused_with("install pyarrow")
