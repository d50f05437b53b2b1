"""The JSON of a request to `/tag`, and of its answer."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

from core_tf.answers.decision import Prediction
from core_tf.data.reading.records import record_text
from core_tf.serving.http.live_model import version_of
from core_tf.serving.http.rest import Asked, Limits, Request, parsed
from core_tf.serving.predictor import OnnxPredictor


class TagRequest(Request, json_schema_extra={"examples": [{"texts": ["I was charged twice."], "top_k": 2}]}):
    texts: list[Any] = Field(description="Each is a string, or a record with the columns that training read.")
    top_k: int | None = Field(None, ge=1)


class Answer(BaseModel):
    labels: list[str]
    scores: dict[str, float]
    suggested: list[str] | None = None
    sure: bool | None = None


class TagAnswer(BaseModel):
    answers: list[Answer]
    version: int


def read(body: bytearray, predictor: OnnxPredictor, limits: Limits) -> Asked:
    request, reading = parsed(TagRequest, body), predictor.model.reading
    limits.check_texts(len(request.texts))
    texts = [record_text(value, reading, f"texts[{index}]") for index, value in enumerate(request.texts)]
    return Asked(texts, predictor.allowed(request.only_labels, request.without_labels), request.top_k)


def answer(asked: Asked, prediction: Prediction, predictor: OnnxPredictor, limits: Limits) -> dict[str, Any]:
    entries = 2 * int(prediction.predicted.sum())  # A name stands in `labels` and in `scores`.
    limits.check_answer(entries, predictor.labels, "Send fewer texts, or a smaller top_k.")
    return {"answers": prediction.records(predictor.labels), "version": int(version_of(predictor))}
