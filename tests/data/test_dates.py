"""Finding and reading the rows' dates, and the fold that they give."""

import datetime

import numpy as np
import openpyxl
import pytest

from core_tf.data.dates import lifetimes
from core_tf.data.examples import Example
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.reader import read_examples, read_file
from core_tf.data.splitting.splits import latest_rows
from core_tf.errors import UserError

DAYS = range(20, 0, -1)


def table(**columns):
    rows = zip(map("the text of row {}".format, range(99)), "ab" * 50, *columns.values())
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in [("text", "labels", *columns), *rows])


@pytest.mark.parametrize(
    "form",
    [
        *("{} Mar 2024", "March {}, 2024 4:05 PM", "2024-03-{:02}T10:00:00+01:00", "2024/03/{:02}"),
        *("2024-03-{:02} 10:00 UTC", "{:02}/Mar/24 9:15 AM", "{}.03.2024", "3/{}/2024 16:05"),
    ],
)
def test_evident_dates_need_no_flag(read, form):
    rows = read(table(Erstellt=map(form.format, DAYS)))
    assert [row.date[:10] for row in rows] == [f"2024-03-{day:02}" for day in DAYS]


def test_the_date_of_creation_is_taken_and_no_other(save):
    def column(**columns):
        return read_file(save(table(**columns))).resolved.date_column

    days = [f"2024-03-{day:02}" for day in DAYS]
    assert column(updated_at=days, date=days, created_at=days, closed_at=days) == "created_at"
    assert column(created_utc=range(1_700_000_000, 1_800_000_000, 100_000)) == "created_utc"
    assert not column(resolved=days, due_date=days, order=range(1_700_000_000, 1_800_000_000, 100_000))
    assert not column(date=days[:1] * 20)
    assert not read_examples(save(table(date=days)), ReadOptions(date_column="none"))[0].date


def test_a_spreadsheets_numbers_are_days_but_ids_are_not(read):
    numbers = [45351 + day for day in DAYS]
    assert [row.date[:10] for row in read(table(created=numbers))] == [f"2024-03-{day:02}" for day in DAYS]
    unix = [1_700_000_000 + 90_000 * day for day in DAYS]
    assert not any(row.date for row in read(table(requester_id=numbers, postId=unix, created_by=unix)))


def test_day_and_month_are_never_guessed(read):
    content = table(day=[f"{n:02}/{11 - n:02}/2024" for n in range(1, 11)])
    assert not any(row.date for row in read(content))
    with pytest.raises(UserError, match="01/10/2024.*--date_format"):
        read(content, date_column="day")
    assert read(content, date_format="%d/%m/%Y")[0].date == "2024-10-01T00:00:00"


@pytest.mark.parametrize("cell", ["3 Mar", "5354", "soon"])
def test_a_named_column_with_an_unclear_date_is_refused(read, cell):
    with pytest.raises(UserError, match="Row 2 .*--date_format"):
        read(table(day=["1709424000", cell]), date_column="day")


def test_date_cells_of_a_workbook_are_read_beside_typed_ones(tmp_path):
    book = openpyxl.Workbook()
    days = [datetime.datetime(2024, 5, 1, 9), datetime.date(2024, 3, 2), "04/02/2024"]
    for cells in [["text", "labels", "day"], *([f"text {row}", "a", day] for row, day in enumerate(days))]:
        book.active.append(cells)
    book.save(tmp_path / "d.xlsx")
    rows = read_examples(tmp_path / "d.xlsx", ReadOptions(date_column="day", date_format="%d/%m/%Y"))
    assert [row.date[:10] for row in rows] == ["2024-05-01", "2024-03-02", "2024-02-04"]


@pytest.mark.parametrize(
    ("form", "cause"),
    [("%d/%M/%Y", "no month"), ("dd/mm/yyyy", "no month"), ("%d/%m/%Q", "malformed"), ("%Y-%M-%d %H:%M", "malformed")],
)
def test_a_date_format_that_cannot_work_is_refused(form, cause):
    with pytest.raises(UserError, match=cause):
        ReadOptions(date_format=form)


def dated(labels_of):
    start = datetime.date(2024, 1, 1)
    return [Example(day, f"day {day}", labels_of(day), date=str(start + datetime.timedelta(day))) for day in range(300)]


def test_the_fold_is_the_latest_rows_that_are_new_and_have_a_date():
    rows = dated(lambda day: ("a",))
    rows[298], rows[297] = rows[298]._replace(date=None), rows[297]._replace(text="Day 3")
    assert latest_rows(rows, np.arange(300) == 299) == list(range(197, 297))


def test_labels_that_keep_to_one_end_are_new_or_have_ended():
    spans = {"old": range(0, 150, 5), "new": range(200, 300, 5), "steady": range(3, 300, 9), "rare": [250, 290]}
    rows = dated(lambda day: tuple(label for label, days in spans.items() if day in days))
    assert lifetimes(rows) == {"old": "ended in 2024-05", "new": "new since 2024-07"}
