"""The JSON of TF Serving's predict request and of its answer, for the SavedModel's `serving_default`."""

from __future__ import annotations

import base64
from typing import Any

from core_tf.answers.decision import Prediction
from core_tf.data.reading.table import joined_text
from core_tf.errors import UserError
from core_tf.limits import LABELS_ALL_SCORED
from core_tf.serving.http.rest import (
    FLAG,
    NUMBER,
    STRINGS,
    Asked,
    Limits,
    check_keys,
    list_of,
    object_of,
    parsed,
    shown,
)
from core_tf.serving.predictor import OnnxPredictor

_SIGNATURE, _INPUT = "serving_default", "text"
_FORM = 'Send {"instances": ["a text", "another"]}.'
_ROW = {"scores": list_of(NUMBER), "predicted": list_of(FLAG), "label_names": STRINGS, "sure": FLAG}
REQUEST = {
    **object_of(instances=STRINGS, inputs=STRINGS, only_labels=STRINGS, without_labels=STRINGS),
    "examples": [{"instances": ["I was charged twice."]}],
}
ANSWER = object_of(
    predictions=list_of(object_of(**_ROW)), outputs=object_of(**{name: list_of(row) for name, row in _ROW.items()})
)


def read(body: bytearray, predictor: OnnxPredictor, limits: Limits) -> Asked:
    """Reads a request, and refuses it before any scoring if its answer would be too large."""
    request, labels = parsed(body, _FORM), predictor.labels
    if "top_k" in request:
        raise UserError('This route has no top_k. Send {"texts": […], "top_k": 5} to /tag.')
    texts = _texts(request, limits)
    width = len(labels) if len(labels) <= LABELS_ALL_SCORED else predictor.scorer.width
    limits.check_answer(len(texts) * width, labels, "Send fewer texts, or use /tag, whose answers are short.")
    allowed = predictor.allowed(request.get("only_labels"), request.get("without_labels"))
    return Asked(texts, allowed, by_row="instances" in request)


def read_texts(body: bytearray, predictor: OnnxPredictor, limits: Limits) -> Asked:
    """Reads only the texts of such a request."""
    return Asked(_texts(parsed(body, _FORM), limits))


def answer(asked: Asked, prediction: Prediction, predictor: OnnxPredictor) -> dict[str, Any]:
    """Gives every label for each text; or, past the limit for that, those of its shortlist."""
    labels = predictor.labels
    if len(labels) <= LABELS_ALL_SCORED:
        prediction = prediction.for_all_labels(len(labels))
        names: list[Any] = [labels] * len(asked.texts)
    else:
        names = [[labels[label] for label in row] for row in prediction.labels.tolist()]
    columns: dict[str, list[Any]] = {
        "scores": prediction.scores.astype(float).round(8).tolist(),
        "predicted": prediction.predicted.tolist(),
        "label_names": names,
        **({} if prediction.sure is None else {"sure": prediction.sure.tolist()}),
    }
    if asked.by_row:
        return {"predictions": [dict(zip(columns, row)) for row in zip(*columns.values())]}
    return {"outputs": columns}


def _texts(request: dict[str, Any], limits: Limits) -> list[str]:
    check_keys(request, (*REQUEST["properties"], "signature_name"))  # TF Serving ignores others, misspelt ones too.
    if ("instances" in request) == ("inputs" in request):
        raise UserError(f'The body must have either "instances" or "inputs". {_FORM}')
    if (signature := request.get("signature_name", "")) not in ("", _SIGNATURE):
        raise UserError(f"signature_name is {shown(signature)}, and the only one here is {_SIGNATURE}. Leave it out.")
    key = "instances" if "instances" in request else "inputs"
    values = request[key] if key == "instances" else _unnamed(request[key])
    if not isinstance(values, list):
        raise UserError(f"{key} is {shown(values)}, not a list of texts. {_FORM}")
    limits.check_texts(len(values))
    return [joined_text([_text(_unnamed(value), f"{key}[{index}]")]) for index, value in enumerate(values)]


def _unnamed(value: Any) -> Any:
    """Takes a value out of an object that names the model's one input."""
    return value[_INPUT] if isinstance(value, dict) and list(value) == [_INPUT] else value


def _text(value: Any, place: str) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, dict) or list(value) != ["b64"]:
        raise UserError(f'{place} is {shown(value)}, not a text. Give a string, or {{"{_INPUT}": a string}}.')
    try:
        padded = value["b64"] + "=" * (-len(value["b64"]) % 4)  # TF Serving needs no padding.
        return base64.b64decode(padded, validate=True).decode(errors="replace")
    except (TypeError, ValueError) as error:
        raise UserError(f"{place} is not valid base64 ({error}). Give the text as a plain string.") from error
