"""The dates on which rows were created. It never guesses between day and month."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

from core_tf.data.examples import Example
from core_tf.errors import UserError

log = logging.getLogger(__name__)

_UNIX_TIME = re.compile(r"(1\d{9})(\d{3})?(\.\d+)?")  # Seconds or milliseconds, from 2001 to 2033.
_SPREADSHEET_DAY = re.compile(r"(3[7-9]|4\d)\d{3}(\.\d+)?")  # A date cell that lost its format, from 2001 to 2036.
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/. ](\d\d?|[A-Za-z]{3})[-/. ]\d\d(\d\d)?\b")
_CREATION = re.compile("(?i)creat|open|submit|receiv|request|post|report|publish|sent")
_OTHER_EVENT = re.compile(
    "(?i)^_|updat|modif|edit|clos|solv|due|birth|last|merged|delet|export|respon|expir|end(ed)?(_|$)"
)
_NO_MOMENT = re.compile(r"(?i:[\W_](id|by|no|number|count|spent)$)|[a-z](Id|ID|By)$")  # As in `requester_id`.
_YEARS = range(1800, 2100)  # Any four digits would else pass for a year.
_LEAST_DAYS = 5  # Fewer are the days of exports, and not of rows.
_FALSE_ALARMS = 0.05


class Dates(NamedTuple):
    """A column of dates, as `Example.date` has them."""

    column: str | None = None
    day_first: bool | None = None
    values: Sequence[str | None] = ()


def find_dates(columns: Mapping[str, Sequence[str]], date_format: str | None, day_first: bool | None) -> Dates:
    """Takes the column of dates that is named for creation, or else the first that is named for no other event."""
    candidates = [name for name in columns if not (_OTHER_EVENT.search(name) or _NO_MOMENT.search(name))]
    for name in sorted(candidates, key=lambda name: (not _CREATION.search(name), name.count("."))):
        first = next(filter(None, columns[name]), "")
        may_be_number = _CREATION.search(name) or re.search("(?i)date|time", name)  # Elsewhere it is an id or a sum.
        if len(first) > 40 or (re.fullmatch(r"\d+(\.\d+)?", first) and not may_be_number):
            continue
        if not any(parse_date(first, date_format, order) for order in (True, False)):
            continue
        try:
            dates = read_dates(name, columns[name], date_format, day_first)
        except UserError as error:
            log.info("The rows are taken as undated. %s", error)
        else:
            if len({date[:10] for date in dates.values if date}) >= _LEAST_DAYS:
                return dates
    return Dates()


def read_dates(column: str, cells: Sequence[str], date_format: str | None, day_first: bool | None = None) -> Dates:
    """Reads a column. A day past the 12th, or a month's name, shows the order of day and month for all its cells."""
    parts = [found for cell in set(cells) if (found := _DAY_AND_MONTH.match(cell))]
    orders = {True for found in parts if found[2].isalpha() or int(found[1]) > 12}
    orders |= {False for found in parts if found[2].isdigit() and int(found[2]) > 12}
    day_first = orders.pop() if len(orders) == 1 else day_first
    dates = {cell: parse_date(cell, date_format, day_first) for cell in dict.fromkeys(cells)}
    for cell in (cell for cell, date in dates.items() if cell and not date):
        problem = f"is not in the form {date_format}" if date_format else "is not one clear date"
        raise UserError(
            f"Row {cells.index(cell) + 1} has the date {cell[:40]!r} in {column!r}, which {problem}. "
            "Mend it, or give its form, as in --date_format=%d/%m/%Y."
        )
    return Dates(column, day_first, list(map(dates.get, cells)))


def date_range(examples: Sequence[Example]) -> dict[str, str]:
    """Gives the days of the first and the last row, if the rows have dates."""
    days = [row.date[:10] for row in examples if row.date]
    return {"first_row": min(days), "last_row": max(days)} if days else {}


def lifetimes(examples: Sequence[Example]) -> dict[str, str]:
    """Finds the labels that are new or have ended: their rows keep to one end of the dates, beyond chance."""
    rows = sorted((row for row in examples if row.date), key=lambda row: row.date or "")
    places = defaultdict(list)
    for place, row in enumerate(rows):
        for label in row.labels:
            places[label].append(place)
    found: dict[str, str] = {}
    for label, own in places.items():
        ends = {"new since": (len(rows) - own[0], own[0]), "ended in": (own[-1] + 1, own[-1])}
        notes = [
            f"{words} {str(rows[place].date)[:7]}"
            for words, (span, place) in ends.items()
            if span < 0.95 * len(rows) and (span / len(rows)) ** len(own) * len(places) < _FALSE_ALARMS
        ]
        found |= {label: ", ".join(notes)} if notes else {}
    return found


def check_date_format(date_format: str) -> None:
    """Refuses a format that cannot give back the month of a date that it wrote."""
    probe = datetime(2024, 11, 23, 14, 35, tzinfo=timezone.utc)
    try:
        month = datetime.strptime(probe.strftime(date_format), date_format).month
    except (ValueError, re.error) as error:
        raise UserError(
            f"--date_format={date_format} is malformed ({error}). Write it as in %d/%m/%Y %H:%M, with each code once."
        ) from error
    if month != probe.month:
        raise UserError(
            f"--date_format={date_format} has no month. That is %m or %b, as in %d/%m/%Y; %M is the minute."
        )


def parse_date(cell: str, date_format: str | None, day_first: bool | None = None) -> str | None:
    """The date in a cell, in UTC unless it names a zone; None if it has none, or could be read in two ways."""
    date = None
    if date_format:
        with suppress(ValueError):
            date = datetime.strptime(cell, date_format)
    # A workbook's date cells arrive as ISO 8601, also among dates that were typed as text.
    if not date and (not date_format or re.match(r"\d{4}-\d\d-\d\d", cell) and not date_format.startswith("%Y-%d")):
        with suppress(ValueError, OverflowError):
            date = _evident_date(cell, day_first)
    with suppress(OverflowError):
        date = date.astimezone(timezone.utc).replace(tzinfo=None) if date and date.tzinfo else date
    return date.isoformat() if date and date.year in _YEARS else None


def _evident_date(cell: str, day_first: bool | None) -> datetime | None:
    from dateutil import parser  # Most files have no dates.

    if unix_time := _UNIX_TIME.fullmatch(cell):
        return datetime.fromtimestamp(float(f"{unix_time[1]}.{unix_time[2] or 0}"), timezone.utc)
    if _SPREADSHEET_DAY.fullmatch(cell):
        return datetime(1899, 12, 30) + timedelta(seconds=round(float(cell) * 86_400))
    with suppress(ValueError):
        return parser.isoparse(cell)
    if day_first is not None and _DAY_AND_MONTH.match(cell):
        return parser.parse(cell, dayfirst=day_first, tzinfos=lambda _, offset: offset or 0)
    if cell.isdigit() or not re.search(r"(?<![\d+])\d{4}(?!\d)", cell):  # In 03/Mar/24 either number may be the year.
        return None
    # Two readings that differ in the order of day and month, and in what a missing part defaults to, must agree.
    starts_with_year = bool(re.match(r"\d{4}", cell))
    first, second = (
        parser.parse(cell, default=default, dayfirst=order, tzinfos=lambda _, offset: offset or 0)
        for default, order in ((datetime(2000, 1, 1), False), (datetime(2004, 3, 1), not starts_with_year))
    )
    return first if first == second else None
