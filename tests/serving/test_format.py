"""An export's folder: its numbered versions, and what damage to its files does. The model is a released toy."""

import json
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from core_tf import Tagger, UserError
from core_tf.serving.format import ExportedModel, write_next_version
from core_tf.serving.http.live_model import LiveModel, version_of
from tests.support import RELEASED, TEXTS

RELEASED_EXPORT = RELEASED.with_name("version_2") / "onnx" / "1"


@pytest.fixture
def released(tmp_path):
    """An export of format version 1, whose manifest has no checksum."""
    return shutil.copytree(RELEASED_EXPORT, tmp_path / "tickets" / "1")


@pytest.fixture
def version(tmp_path):
    """The same model in the current format."""
    folder = shutil.copytree(RELEASED_EXPORT, tmp_path / "tickets" / "2")
    ExportedModel.read(folder).write(folder)
    return folder


def edit(folder, key, value):
    """Sets a manifest's value, whose key may be `outer.inner`."""
    values = json.loads((folder / "tagger.json").read_bytes())
    outer, _, inner = key.rpartition(".")
    (values[outer] if outer else values)[inner] = value
    (folder / "tagger.json").write_text(json.dumps(values, indent=2) + "\n")


def test_both_formats_hold_the_same_model(released, version):
    assert json.loads((version / "tagger.json").read_bytes())["format_version"] == 3
    assert ExportedModel.read(version) == ExportedModel.read(released)


def test_windows_line_ends_are_no_damage(released, version):
    (version / "tagger.json").write_bytes((version / "tagger.json").read_bytes().replace(b"\n", b"\r\n"))
    assert ExportedModel.read(version) == ExportedModel.read(released)


def test_a_flipped_bit_in_any_byte_of_the_manifest_is_refused(version):
    content, generator = (version / "tagger.json").read_bytes(), random.Random(0)
    with (version / "tagger.json").open("r+b", buffering=0) as file:
        for place, byte in enumerate(content):
            for bit in {0, generator.randrange(8)}:  # The lowest leaves a digit a digit.
                file.seek(0)
                file.write(content[:place] + bytes([byte ^ 1 << bit]) + content[place + 1 :])
                with pytest.raises(UserError, match=r"tagger\.json"):
                    ExportedModel.read(version)


def test_a_manifest_that_claims_the_older_format_is_still_held_to_its_checksum(version):
    edit(version, "format_version", 1)
    with pytest.raises(UserError, match="has changed since"):
        Tagger(version)


@pytest.mark.parametrize("name", ["model.onnx", "tokenizer.json", "tagger.json"])
@pytest.mark.parametrize("damage", ["cut short", "one byte", "missing"])
def test_a_damaged_file_is_named(version, name, damage):
    content = (version / name).read_bytes()
    start, end = content[: len(content) // 2], content[len(content) // 2 :]
    (version / name).unlink()
    if damage != "missing":
        (version / name).write_bytes(start if damage == "cut short" else start + bytes([end[0] ^ 0x80]) + end[1:])
    with pytest.raises(UserError, match=f"{name} is|has no {name}"):
        Tagger(version.parent)


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("format_version", 4, "version 4.*Upgrade"),
        ("format_version", "1", "format_version holds '1'"),
        ("labels", "abc", "labels holds 'abc'"),
        ("labels", ["a", "b", 3], "labels holds 3"),
        ("labels", ["a", "b", "a"], "one name"),
        ("labels", ["a"], "one threshold"),
        ("decision", None, "decision holds None"),
        ("decision.thresholds", [0.5, True, 0.5], "thresholds holds True"),
        ("decision.thresholds", [0.5, float("nan"), 0.5], "one threshold"),
        ("decision.min_labels", "1", "min_labels holds '1'"),
        ("decision.max_labels", -1, "impossible"),
        ("decision.by_decoder", True, "impossible"),
        ("windows", 0, "out of range"),
        ("windows", 3.0, "windows holds 3.0"),
        ("unknown_id", None, "unknown_id holds None"),
        ("reading.text_columns", "text", "text_columns holds 'text'"),
        ("reading.text_kolumns", ["text"], "text_kolumns"),
        ("reading.format", "bsv", "bsv"),
        ("sha256", None, "damaged"),
    ],
)
def test_a_released_manifest_with_a_wrong_type_or_value_is_refused(released, key, value, cause):
    edit(released, key, value)
    with pytest.raises(UserError, match=rf"tagger\.json.*{cause}"):
        Tagger(released)


def test_a_manifest_with_fewer_labels_than_its_graph_is_refused(released):
    edit(released, "labels", ["a"])
    edit(released, "decision.thresholds", [0.5])
    with pytest.raises(UserError, match="other labels"):
        Tagger(released)


def test_a_server_stays_with_its_good_version(version, released, caplog):
    live = LiveModel(version.parent, threads=1)
    edit(shutil.copytree(version, version.with_name("3")), "decision.min_labels", 1)
    edit(shutil.copytree(released, version.with_name("4")), "decision.min_labels", "1")
    with live.following_versions():
        for _ in range(600):
            if caplog.text.count("Version 2 answers meanwhile") == 2:
                break
            time.sleep(0.05)
    assert "has changed since" in caplog.text and "min_labels holds '1'" in caplog.text
    assert version_of(live.predictor) == "2" and live.predictor.predict(TEXTS).scores.shape == (4, 3)


def test_a_saved_model_and_a_wrong_path_are_told_apart(tmp_path):
    (tmp_path / "1").mkdir()
    (tmp_path / "1" / "saved_model.pb").touch()
    for folder, cause in ((tmp_path, "is a SavedModel.*--to=onnx"), (tmp_path / "typo", "not a folder")):
        with pytest.raises(UserError, match=cause):
            Tagger(folder)


def test_exports_that_end_together_each_get_a_number(tmp_path, monkeypatch):
    all_have_looked, list_folder = threading.Barrier(4), Path.iterdir

    def look_then_wait(folder):
        found = list(list_folder(folder))
        all_have_looked.wait(60)
        return found

    def export(name):
        return write_next_version(tmp_path, lambda folder: (folder / name).mkdir(parents=True))

    with monkeypatch.context() as patch, ThreadPoolExecutor(4) as pool:
        patch.setattr(Path, "iterdir", look_then_wait)
        folders = dict(zip("abcd", pool.map(export, "abcd")))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1", "2", "3", "4"]
    assert all([path.name for path in folder.iterdir()] == [name] for name, folder in folders.items())
