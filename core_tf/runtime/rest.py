"""The JSON of TF Serving's predict request and of its answer, for the SavedModel's `serving_default`."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from core_tf import limits
from core_tf.errors import UserError
from core_tf.evaluation.decision import Prediction

_SIGNATURE, _INPUT = "serving_default", "text"
_FORM = 'Send {"instances": ["a text", "another"]}.'


def _list_of(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _object(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


_TEXTS = _list_of({"type": "string"})
_FLAG = {"type": "boolean"}
_ROW = {"scores": _list_of({"type": "number"}), "predicted": _list_of(_FLAG), "label_names": _TEXTS, "sure": _FLAG}
REQUEST_SCHEMA = {
    **_object(instances=_TEXTS, inputs=_TEXTS, only_labels=_TEXTS, without_labels=_TEXTS),
    "examples": [{"instances": ["I was charged twice."]}],
}
ANSWER_SCHEMA = _object(
    predictions=_list_of(_object(**_ROW)), outputs=_object(**{name: _list_of(row) for name, row in _ROW.items()})
)
ERROR_SCHEMA = _object(error={"type": "string"})


class TooLarge(UserError):
    """A request is past one of the server's limits."""


class PredictRequest(NamedTuple):
    texts: list[str]
    by_row: bool  # It gave `instances` and gets `predictions`; else it gave `inputs` and gets `outputs`.
    only_labels: Any = None
    without_labels: Any = None


def read_request(body: bytes, max_texts: int) -> PredictRequest:
    try:
        request = json.loads(body)
    except (RecursionError, ValueError) as error:
        raise UserError(f"The body is not valid JSON ({error}). {_FORM}") from error
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise UserError(f'The body must be an object with either "instances" or "inputs". {_FORM}')
    if (signature := request.get("signature_name", "")) not in ("", _SIGNATURE):
        raise UserError(f"signature_name is {_shown(signature)}, and the only one here is {_SIGNATURE}. Leave it out.")
    key = "instances" if "instances" in request else "inputs"
    values = request[key] if key == "instances" else _unnamed(request[key])
    if not isinstance(values, list):
        raise UserError(f"{key} is {_shown(values)}, not a list of texts. {_FORM}")
    if len(values) > max_texts:
        raise TooLarge(f"The request has {len(values)} texts, and --max_texts is {max_texts}. Send them in parts.")
    texts = [_text(_unnamed(value), f"{key}[{index}]") for index, value in enumerate(values)]
    return PredictRequest(texts, key == "instances", request.get("only_labels"), request.get("without_labels"))


def answer(request: PredictRequest, prediction: Prediction, labels: Sequence[str]) -> dict[str, Any]:
    """Gives every label for each text; or, past the limit for that, those of its shortlist."""
    if len(labels) <= limits.LABELS_ALL_SCORED:
        prediction, names = prediction.for_all_labels(len(labels)), [labels] * len(request.texts)
    else:
        names = [[labels[label] for label in row] for row in prediction.labels.tolist()]
    columns: dict[str, list[Any]] = {
        "scores": prediction.scores.astype(float).round(8).tolist(),
        "predicted": prediction.predicted.tolist(),
        "label_names": names,
        **({} if prediction.sure is None else {"sure": prediction.sure.tolist()}),
    }
    if request.by_row:
        return {"predictions": [dict(zip(columns, row)) for row in zip(*columns.values())]}
    return {"outputs": columns}


def _unnamed(value: Any) -> Any:
    """Takes a value out of an object that names the model's one input."""
    return value[_INPUT] if isinstance(value, dict) and list(value) == [_INPUT] else value


def _text(value: Any, place: str) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, dict) or list(value) != ["b64"]:
        raise UserError(f'{place} is {_shown(value)}, not a text. Give a string, or {{"{_INPUT}": a string}}.')
    try:
        return base64.b64decode(value["b64"], validate=True).decode(errors="replace")
    except (TypeError, ValueError) as error:
        raise UserError(f"{place} is not valid base64 ({error}). Give the text as a plain string.") from error


def _shown(value: Any) -> str:
    """Describes a value briefly, and in ASCII, however large or deep it is."""
    if isinstance(value, dict):
        return f"an object with the keys {json.dumps(list(value)):.60}"
    return "a list" if isinstance(value, list) else f"{json.dumps(value):.60}"
