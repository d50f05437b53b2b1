"""What `predict` writes, without a model."""

import csv
import datetime
import json
from decimal import Decimal

import numpy as np
import openpyxl
import pytest
from python_calamine import CalamineWorkbook

from core_tf.answers.decision import Prediction
from core_tf.data.examples import Example
from core_tf.errors import UserError
from core_tf.writing.predictions import Layout, answer_writer
from core_tf.writing.sheets import check_fits_workbook


def write(path, header, cells, scores="none"):
    with answer_writer(path, path.suffix[1:], Layout(["a", "b", "c"], scores, header)) as write:
        write(
            [Example(1, "x", cells=cells)],
            Prediction(np.array([[0.75, 0.00001, 0.875]]), np.array([[True, False, True]])),
        )
    return path


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = [
        "=1+1",
        "+1",
        "@A1",
        "#N/A",
        "007",
        "1e5",
        "2024-03-03",
        " a\nb ",
        "\x1b[2J\x00",
        "_x0041_",
        "<r>&</r>",
        "مرحبا",
    ]
    path = write(tmp_path / "out.xlsx", texts, texts)
    assert CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python() == [[*texts, "labels"], [*texts, "c|a"]]
    assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s"}


def test_a_value_that_excel_cannot_hold_exactly_is_written_as_text(tmp_path):
    zoned = datetime.datetime(2024, 3, 3, tzinfo=datetime.timezone.utc)
    cells = [
        12,
        Decimal("1.5"),
        1234567890123456789,
        zoned,
        datetime.date(1850, 1, 1),
        float("nan"),
        {"k": [1]},
        "\ud800",
    ]
    _, row = openpyxl.load_workbook(write(tmp_path / "out.xlsx", list("stuvwxyz"), cells)).active.values
    assert row[:7] == (12, 1.5, "1234567890123456789", "2024-03-03 00:00:00+00:00", "1850-01-01", None, '{"k": [1]}')


def test_csv_guards_formulas_in_cells_and_names_but_leaves_numbers(tmp_path):
    path = write(tmp_path / "out.csv", ["=x", "n", "note"], ["-2+3", "-2.5", "a\r\nb"])
    assert csv_rows(path) == [["'=x", "n", "note", "labels"], ["'-2+3", "-2.5", "a\nb", "c|a"]]


@pytest.mark.parametrize(
    ("scores", "columns", "in_json"),
    [
        (
            "all",
            {"score: a": "0.75000000", "score: b": "0.00001000", "score: c": "0.87500000"},
            {"scores": {"a": 0.75, "b": 0.00001, "c": 0.875}},
        ),
        ("predicted", {"scores": "0.87500000|0.75000000"}, {"scores": {"c": 0.875, "a": 0.75}}),
        ("none", {}, {}),
    ],
)
def test_the_scores_that_are_written(tmp_path, scores, columns, in_json):
    table = dict(zip(*csv_rows(write(tmp_path / "out.csv", None, (), scores))))
    assert table == {"id": "1", "text": "x", "labels": "c|a", **columns}
    assert json.loads(write(tmp_path / "out.jsonl", None, (), scores).read_text()) == {
        "id": 1,
        "labels": ["c", "a"],
        **in_json,
    }


def test_no_column_of_the_input_is_replaced_by_the_answer(tmp_path):
    header, cells = ["Labels", "Labels", "predicted_labels", "scores"], ["p", "q", "r", float("nan")]
    assert csv_rows(write(tmp_path / "out.csv", header, cells))[0] == [*header, "predicted_labels_2"]
    record = json.loads(write(tmp_path / "out.jsonl", header, cells, "predicted").read_text())
    assert list(record.items())[:4] == [("Labels", "p"), ("Labels.1", "q"), ("predicted_labels", "r"), ("scores", None)]
    assert list(record)[4:] == ["predicted_labels_2", "predicted_scores"]


@pytest.mark.parametrize(("number", "width", "length"), [(1_048_576, 1, 1), (1, 16_385, 1), (1, 1, 32_768)])
def test_excel_s_limits(number, width, length):
    check_fits_workbook(1_048_575, ["name"] * 16_384, ["x" * 32_767])
    with pytest.raises(UserError, match=r"\.csv"):
        check_fits_workbook(number, ["name"] * width, ["x" * length])
