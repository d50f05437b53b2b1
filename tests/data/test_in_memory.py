"""X and y as Python users pass them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from core_tf.data.reading import in_memory
from core_tf.data.reading.in_memory import Classes
from core_tf.errors import UserError

X = ["one", "two", "three"]
FRAME = pd.DataFrame({"b": [1, 0, 0], "a": [True, True, False]})
FITTED = Classes(["b", "a"], from_matrix=True)
EXPECTED = [{"a", "b"}, {"a"}, set()]


def label_sets(y, fitted=None):
    return [set(example.labels) for example in in_memory.examples(X, y, fitted)]


@pytest.mark.parametrize(
    "texts", [pd.DataFrame({"text": X}), np.array(X)[:, None], [[text] for text in X], pd.Series(X, [5, 1, 3]), iter(X)]
)
def test_x_may_be_one_column(texts):
    assert in_memory.texts(texts) == X


@pytest.mark.parametrize(
    "texts", ["one", {"text": X}, set(X), pd.DataFrame({"a": X, "b": X}), [None], sparse.eye(2), 3]
)
def test_any_other_x_is_refused(texts):
    with pytest.raises(UserError, match="X"):
        in_memory.texts(texts)


@pytest.mark.parametrize(
    "y",
    [
        FRAME,
        FRAME.astype("Int64"),
        FRAME.astype(float).astype(pd.SparseDtype(float, 0)),
        EXPECTED,
        iter(EXPECTED),
        [("a", "b"), "a", []],
        ["a|b", "a", ""],
        ["['a', 'b']", "['a']", "[]"],
        pd.Series(["a, b", "a", np.nan], [7, 8, 9]),
        pd.Series([np.array(["a", "b"]), np.array(["a"]), None]),
        pd.DataFrame({"tags": ["a|b", "a", None]}),
        pd.DataFrame({"first": ["a", "a", None], "second": ["b", None, None]}),
        FRAME.to_dict("records"),
        [{"a": np.float32(1), "b": np.True_}, {"a": 1, "b": 0.0}, {}],
    ],
)
def test_the_forms_of_y_with_names(y):
    assert label_sets(y) == EXPECTED


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.DataFrame, sparse.csr_matrix, sparse.coo_array])
def test_a_matrix_without_names_is_matched_to_the_fitted_columns(form):
    y = form([[1, 1], [0, 1], [0, 0]])
    assert in_memory.matrix_columns(y) == [0, 1] and label_sets(y) == [{"0", "1"}, {"1"}, set()]
    assert label_sets(y, FITTED) == label_sets(y, Classes(["b", "a"], from_matrix=False)) == EXPECTED


def test_a_frame_is_matched_by_name_if_the_fitted_matrix_had_names():
    assert label_sets(FRAME[["a", "b"]], FITTED) == label_sets(FRAME.values, FITTED) == EXPECTED
    assert label_sets(FRAME, Classes([0, 1], from_matrix=True)) == [{"0", "1"}, {"1"}, set()]


@pytest.mark.parametrize(
    ("y", "fitted", "cause"),
    [
        (np.ones((3, 3)), FITTED, "3 columns, but the model has 2"),
        (FRAME[["a"]], FITTED, r"lacks the fitted columns \['b'\]"),
        (EXPECTED, Classes([0, 1], from_matrix=True), "fitted on a matrix"),
        ([[0, 2]] * 3, None, "only 0 and 1"),
        (FRAME.astype(float).where(FRAME > 0), None, "no 0 at all"),
        ([[0, 3], [1], []], None, "label names"),
        ([0.5, 1, 0], None, "label names"),
        (FRAME.to_dict("list"), None, "label names"),
        ([{"a": 0.7}] * 3, None, "matrix of 0, 1 and NaN"),
        (["a"], None, "must match"),
    ],
)
def test_a_y_that_cannot_be_matched_is_refused(y, fitted, cause):
    with pytest.raises(UserError, match=cause):
        label_sets(y, fitted)


def test_validation_is_matched_to_the_training_labels():
    data = in_memory.training_data(X, FRAME, (X, FRAME.values))
    assert data.train == data.val and data.columns == ["b", "a"]
    data = in_memory.training_data(X, EXPECTED, (X, FRAME[["a", "b"]].values))
    assert data.train == data.val and data.columns is None


def test_names_keep_their_spelling_and_a_fitted_name_is_never_split():
    assert label_sets([["cafe\u0301 "], [], []])[0] == {"cafe\u0301 "}
    assert label_sets(["a, b", "a, c", "a"], Classes(["a", "a, b", "a, c"], False)) == [{"a, b"}, {"a, c"}, {"a"}]
