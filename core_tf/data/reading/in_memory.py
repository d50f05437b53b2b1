"""Examples from Python values: texts, and labels as names or as a 0/1 matrix. They are checked as a file's are."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from core_tf.data.examples import Example
from core_tf.data.reading import label_cells, label_rows, names, plausibility, verdicts
from core_tf.data.reading.blank_rows import are_blank, without_blank_rows
from core_tf.data.reading.options import Schema
from core_tf.data.reading.records import record_text
from core_tf.errors import UserError

_PLAIN = Schema()
_FORMS = "y must hold label names (strings) for each text, or be a 0/1 matrix."
_BLANKS = "Leave out the rows that nobody has tagged yet, and write [] where no label applies."


class Classes(NamedTuple):
    """What an estimator was fitted on, by which a later `y` is read."""

    names: Sequence[Any]  # A matrix's column names or numbers; else the label names, sorted.
    from_matrix: bool


class TrainingData(NamedTuple):
    train: list[Example]
    val: list[Example] | None
    columns: list[Any] | None  # As `matrix_columns` gives them.


def texts(X: Any, reading: Schema = _PLAIN) -> list[str]:
    """The texts of a list, a Series or one column; or of records or a frame, by the columns that training read."""
    if isinstance(X, (str, bytes, Mapping, Set)) or hasattr(X, "toarray") or not _is_iterable(X):
        raise UserError("X must be a list of texts or of records, or a frame.")
    values = []
    for row, value in enumerate(_records(X)):
        cells = [value] if isinstance(value, str) or not _is_sequence(value) else list(value)
        if len(cells) != 1:
            raise UserError(f"X has {len(cells)} columns without names. Give texts, records or a frame.")
        values.append(record_text(cells[0], reading, f"X[{row}]"))
    return values


def text_columns(X: Any) -> tuple[str, ...]:
    """Finds the title and the body of records or of a frame, as in a file. Plain texts have none."""
    records = [value for value in _records(X)[:1000] if isinstance(value, Mapping)] if _is_iterable(X) else []
    keys = list(dict.fromkeys(key for record in records for key in map(str, record)))
    found = [key for known in (names.TITLES, names.BODIES) for key in keys if names.meaning(key) in known]
    return tuple(found or keys[: len(keys) == 1])


def _records(X: Any) -> Sequence[Any]:
    return (
        X.astype(object).where(X.notna(), None).to_dict("records") if len(getattr(X, "columns", ())) > 1 else _rows(X)
    )


def plain_classes(y: Any, separator: str | None) -> list[Any] | None:
    """Gives the sorted classes, if `y` is a column of them as scikit-learn's other classifiers take it."""
    values = [value.item() if isinstance(value, np.generic) else value for value in _rows(y)] if _is_iterable(y) else []
    if values and all(isinstance(value, (int, float)) and float(value).is_integer() for value in values):
        return sorted(set(values))
    if not (values and all(isinstance(value, str) for value in values)):
        return None
    rows = examples([""] * len(values), values, None, separator)
    return sorted(set(values)) if all(row.labels == (value,) for row, value in zip(rows, values)) else None


def training_data(
    X: Any, y: Any, validation: Sequence[Any] | None = None, reading: Schema = _PLAIN, untagged: str | None = "keep"
) -> TrainingData:
    """The arguments of `fit` as examples. A validation matrix is matched to the columns of `y`."""
    y = list(y) if hasattr(y, "__next__") else y
    separator = reading.label_separator
    train, columns = examples(texts(X, reading), y, None, separator, untagged), matrix_columns(y)
    if validation is None:
        return TrainingData(train, None, columns)
    if not isinstance(validation, (tuple, list)) or len(validation) != 2:
        raise UserError("validation must be a pair: texts, and their labels.")
    classes = Classes(columns or sorted({label for example in train for label in example.labels}), bool(columns))
    return TrainingData(
        train, examples(texts(validation[0], reading), validation[1], classes, separator, untagged), columns
    )


def examples(
    X: Any, y: Any, fitted: Classes | None = None, separator: str | None = None, untagged: str | None = "keep"
) -> list[Example]:
    """Pairs texts with labels. Give `fitted` for any `y` after the one of `fit`; `separator` is `--label_separator`.

    A row of `y` is a list or set of names, a string of them, a dict from names to marks, or a row of a 0/1 matrix.
    NaN or None in a matrix or a dict says that nobody judged that label.
    """
    unlabelled = [Example(row, text) for row, text in enumerate(texts(X), 1)]
    y = list(y) if hasattr(y, "__next__") else y
    columns = matrix_columns(y)
    rows = _marked(y, _matched(columns, fitted)) if columns else _name_cells(y)
    if len(unlabelled) != len(rows):
        raise UserError(f"X has {len(unlabelled)} rows and y has {len(rows)}. They must match.")
    if columns:
        return [example._replace(labels=yes, unjudged=unknown) for example, (yes, unknown) in zip(unlabelled, rows)]
    labelled = _named(unlabelled, rows, fitted, separator)
    if not fitted and not separator:
        remedy = "Check y; if it is right, give it as a 0/1 matrix, or set the option label_separator to 'none'."
        if doubt := plausibility.doubt_about_counts(labelled, remedy):
            raise UserError(f"y: {doubt.message(labelled)}")
    if fitted and fitted.from_matrix and not any(isinstance(name, str) for name in fitted.names):
        given = {label for example in labelled for label in example.labels}
        if given and given.isdisjoint(map(str, fitted.names)):
            raise UserError("y holds names, but the model was fitted on a matrix without any. Give a matrix like that.")
    is_blank = [are_blank(cells) and not (row.labels or row.unjudged) for row, cells in zip(labelled, rows)]
    return without_blank_rows(labelled, is_blank, untagged, "y", _BLANKS)


def matrix_columns(y: Any) -> list[Any] | None:
    """A frame's column names, or a matrix's column numbers; None if `y` holds names."""
    if isinstance(y, (str, bytes, Mapping, Set)) or not _is_iterable(y):
        raise UserError(_FORMS)
    if hasattr(y, "toarray") and y.ndim == 2:
        return list(range(y.shape[1]))
    rows = _rows(y)
    widths = {len(row) if _is_sequence(row) else 0 for row in rows}
    if len(widths) != 1 or 0 in widths:
        return None
    first = next((cell for row in rows for cell in row if not _is_missing(cell)), None)
    if not _is_number(first) or not all(_is_number(cell) or _is_missing(cell) for cell in rows[0]):
        return None
    return np.asarray(y.columns, dtype=object).tolist() if hasattr(y, "columns") else list(range(widths.pop()))


def _matched(columns: list[Any], fitted: Classes | None) -> list[str]:
    """The label of each column of a matrix: by name where both sides have names, else by place."""
    names = list(map(str, columns))
    if len(set(names)) < len(names):
        raise UserError("y has two columns of one name. Rename or join them.")
    if fitted is None:
        return names
    known = list(map(str, fitted.names))
    is_unnamed, was_unnamed = (list(side) == list(range(len(side))) for side in (columns, fitted.names))
    if is_unnamed or (was_unnamed and set(names) != set(known)):
        if len(columns) != len(known):
            raise UserError(
                f"y has {len(columns)} columns, but the model has {len(known)} labels. Give a column for each of "
                "`classes_`, in that order."
            )
        return known
    lacking = [name for name in known if name not in names]
    if lacking and (fitted.from_matrix or len(lacking) == len(known)):
        raise UserError(f"y lacks the fitted columns {lacking[:8]}. Give a column for each of `classes_`.")
    return names


def _marked(y: Any, names: list[str]) -> list[Any]:
    """The names of each row's ones, and of its missing values."""
    from scipy import sparse

    try:
        if not hasattr(y, "toarray"):
            y = np.array(_rows(y))
            y = (np.where(np.vectorize(_is_missing)(y), np.nan, y) if y.dtype == object else y).astype(np.float32)
        matrix = sparse.csr_matrix(y, copy=True)
    except (TypeError, ValueError) as error:
        raise UserError(_FORMS) from error
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    unknown = np.isnan(matrix.data)
    if not (unknown | (matrix.data == 1)).all():
        raise UserError(
            "y is a matrix, so it must hold only 0 and 1, or NaN for unjudged. Give label names as strings."
        )
    if unknown.any() and matrix.nnz == matrix.shape[0] * matrix.shape[1]:
        raise UserError("y holds NaN, which means unjudged, and no 0 at all. Write 0 for no, as fillna(0) does.")
    rows = (slice(start, end) for start, end in zip(matrix.indptr, matrix.indptr[1:]))
    return [
        [tuple(names[column] for column in matrix.indices[row][kept]) for kept in (~unknown[row], unknown[row])]
        for row in rows
    ]


def _name_cells(y: Any) -> list[Any]:
    """For each row its cells, as a file would have them: one for each column of a frame or array, else one."""
    is_table = getattr(y, "ndim", 1) == 2
    return [list(map(_name_cell, row if is_table else [row])) for row in _rows(y)]


def class_name(value: Any) -> str:
    return value if isinstance(value, str) else str(int(value))


def _name_cell(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)  # Not NumPy's subclass.
    if _is_missing(value):
        return ""
    if _is_number(value) and float(value).is_integer():
        return [class_name(value)]
    if isinstance(value, Mapping):
        return {name: None if _is_missing(mark) else mark for name, mark in value.items()}
    items = [item for item in value if not _is_missing(item)] if isinstance(value, Iterable) else [value]
    if not all(isinstance(item, (str, dict)) for item in items):
        raise UserError(f"{_FORMS} It has {value!r:.60}; a matrix's rows must be of one length.")
    names = [str(item) if isinstance(item, str) else item for item in items]
    return sorted(names) if isinstance(value, Set) else names


def _named(unlabelled: list[Example], rows: list[Any], fitted: Classes | None, separator: str | None) -> list[Example]:
    def refusal(problem: str, number: int) -> UserError:
        problem = re.sub(r"(?s)Give --(?!label_separator).*", "Give y as a matrix of 0, 1 and NaN.", problem)
        problem = problem.replace("--label_separator", "label_separator")
        problem += " label_separator is one of the `options`." * ("label_separator" in problem)
        return UserError(f"y[{number - 1}]: {problem}" if number else f"y: {problem}")

    known = set(map(str, fitted.names if fitted else ()))  # Each is one name, whatever it holds.
    rows = [[[cell] if isinstance(cell, str) and cell in known else cell for cell in cells] for cells in rows]
    is_exact = any(isinstance(cell, list) and cell and str(cell[0]) in known for cells in rows for cell in cells)
    hints = label_rows.Known(flag=separator, likely_one_name=True, trust_lists=bool(fitted), exact=is_exact)
    said = label_rows.from_names(unlabelled, list(enumerate(rows, 1)), hints, refusal)
    try:
        labelled = verdicts.settle(unlabelled, said.marks, None if said.has_verdicts else "no")
    except label_cells.UnclearCell as error:
        raise refusal(str(error), 0) from error
    # Predictions are compared with `y` in the caller's code, so a name keeps the spelling that its list has.
    listed = (name for cells in rows for cell in cells if isinstance(cell, (list, dict)) for name in cell)
    spellings = {label_cells.clean_name(name): name for name in {name: 0 for name in listed if isinstance(name, str)}}

    def spelled(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(spellings.get(name, name) for name in names)

    return [row._replace(labels=spelled(row.labels), unjudged=spelled(row.unjudged)) for row in labelled]


def _rows(values: Any) -> Sequence[Any]:
    """The rows of a list, an array, a Series or a frame. Iterating over a frame would give its columns' names."""
    return list(np.asarray(values) if hasattr(values, "__array__") else values)


def _is_iterable(value: Any) -> bool:
    return (isinstance(value, Iterable) or hasattr(value, "__array__")) and getattr(value, "ndim", 1) > 0


def _is_sequence(value: Any) -> bool:
    return isinstance(value, (list, tuple, np.ndarray))


def _is_number(value: Any) -> bool:
    return isinstance(value, (Number, np.bool_))


def _is_missing(value: Any) -> bool:
    """Whether this is how pandas holds an empty cell."""
    return value is None or (isinstance(value, Number) and value != value) or type(value).__name__ == "NAType"
