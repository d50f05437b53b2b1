import dataclasses
from html.parser import HTMLParser

import numpy as np
import pytest

from core_tf.evaluation.pairs import Pairs
from core_tf.reporting.pages import axis_end
from core_tf.reporting.report import calibration_points, confusions, precision_recall_points
from core_tf.runs.folder import RunFolder
from tests.support import cli, write_jsonl

HOSTILE = '</script><img src=x onerror="alert(1)">'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_users_text_stays_text(run_copy, tmp_path):
    run = RunFolder(run_copy)
    model, weights = run.open_model()
    run.publish(
        dataclasses.replace(model, labels=[HOSTILE if name == "login" else name for name in model.labels]), weights
    )
    rows = [{"id": HOSTILE, "text": f"Refund me {HOSTILE}", "labels": [HOSTILE, f"new {HOSTILE}"]}]
    result = cli("report", f"--run_dir={run_copy}", f"--data={write_jsonl(tmp_path / 'd.jsonl', rows)}")
    assert result.out.strip() == str(run_copy / "report.html"), result.err
    page = Page((run_copy / "report.html").read_text(encoding="utf-8"))
    assert [page.tags.count(tag) for tag in ("img", "script", "svg", "table")] == [0, 2, 5, 3]
    assert not page.attributes & {"src", "href", "onerror"}
    assert f"Refund me {HOSTILE}" in page.text and "Wrongly gave refund" in page.text
    assert "95% interval" in page.text and "Not told by the text" in page.text


def test_the_figures():
    truth = np.array([[1, 0], [1, 0], [0, 1], [1, 1]], bool)
    scores = np.array([[0.02, 0.92], [0.04, 0.94], [0.06, 0.96], [0.98, 1.0]])
    assert confusions(Pairs.from_arrays(truth, scores), scores > 0.5, "ab") == [("a", "b", 2)]
    np.testing.assert_allclose(calibration_points(truth, scores), [(0.04, 2 / 3), (0.96, 3 / 5)])
    assert {(1, 5 / 8), (3 / 5, 1)} <= set(precision_recall_points(truth, scores))


def test_an_axis_ends_at_a_round_number():
    assert [axis_end(largest) for largest in (0, 2.6, 4, 2714, 39_999)] == pytest.approx([1, 3, 4, 3000, 40_000])
