"""The JSON of TF Serving's predict request and of its answer, for the SavedModel's `serving_default`."""

from __future__ import annotations

import base64
from typing import Any, Literal

from pydantic import BaseModel, Field

from core_tf.answers.decision import Prediction
from core_tf.data.reading.records import shown
from core_tf.data.reading.table import joined_text
from core_tf.errors import UserError
from core_tf.limits import LABELS_ALL_SCORED
from core_tf.serving.http.rest import Asked, Limits, Request, parsed
from core_tf.serving.predictor import OnnxPredictor

_INPUT = "text"


class PredictRequest(Request, json_schema_extra={"examples": [{"instances": ["I was charged twice."]}]}):
    instances: list[Any] | None = None
    inputs: list[Any] | dict[Literal["text"], list[Any]] | None = None
    signature_name: Literal["", "serving_default"] = ""
    top_k: Any = Field(None, description="Only /tag takes this.")


class PredictedRow(BaseModel):
    scores: list[float]
    predicted: list[bool]
    label_names: list[str]
    suggested: list[bool] | None = None
    sure: bool | None = None


class PredictAnswer(BaseModel):
    predictions: list[PredictedRow] | None = None
    outputs: dict[str, list[Any]] | None = Field(None, description="The same keys, each with an entry for each text.")


def read(body: bytearray, predictor: OnnxPredictor, limits: Limits, lists_labels: bool = True) -> Asked:
    """Reads a request, and refuses it before any scoring if its answer would be too large."""
    request, labels = parsed(PredictRequest, body), predictor.labels
    if request.top_k is not None:
        raise UserError('This route has no top_k. Send {"texts": […], "top_k": 5} to /tag.')
    if (by_row := request.inputs is None) == (request.instances is None):
        raise UserError('The body must have either "instances" or "inputs", which is a list of texts.')
    key, values = "instances" if by_row else "inputs", _unnamed(request.instances if by_row else request.inputs)
    limits.check_texts(len(values))
    width = len(labels) if len(labels) <= LABELS_ALL_SCORED else predictor.scorer.width
    remedy = "Send fewer texts, or use /tag, whose answers are short."
    limits.check_answer(len(values) * width * lists_labels, labels, remedy)
    texts = [joined_text([_text(_unnamed(value), f"{key}[{index}]")]) for index, value in enumerate(values)]
    return Asked(texts, predictor.allowed(request.only_labels, request.without_labels), by_row=by_row)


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
        **{name: marks.tolist() for name in ("suggested", "sure") if (marks := getattr(prediction, name)) is not None},
    }
    if asked.by_row:
        return {"predictions": [dict(zip(columns, row)) for row in zip(*columns.values())]}
    return {"outputs": columns}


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
