"""The server's routes, on FastAPI: TF Serving's, `/tag` and `/metrics`."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal, TypeVar

import prometheus_client
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

import core_tf
from core_tf.answers.decision import Prediction
from core_tf.answers.predictor import Scores
from core_tf.data.examples import Example
from core_tf.errors import UserError
from core_tf.serving.http import predict_json, rest, tag_json
from core_tf.serving.http.live_model import LiveModel, version_of
from core_tf.serving.http.metrics import Metrics
from core_tf.serving.http.turns import Busy, Turns
from core_tf.serving.http.uploads import Refusal, Stalled, Uploads
from core_tf.serving.predictor import OnnxPredictor

T = TypeVar("T")
_LITTLE_WORK = 2048  # Bytes to read, or scores to write.
_CLIENT_GONE = 499  # nginx's code. Only the metrics see it.
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def application(model: LiveModel, limits: rest.Limits) -> ASGIApp:
    summary = (
        f"Serves the model {model.name}. A request holds up to {limits.texts} texts and {limits.body_bytes} bytes."
    )
    app = FastAPIOffline(title="core-tf", version=core_tf.__version__, summary=summary, redoc_url=None)
    turns, uploads = Turns(limits.queue), Uploads(limits.body_bytes)
    counts = Metrics(lambda: turns.queued_texts, lambda: int(version_of(model.predictor)))

    def named_predictor(request: Request) -> OnnxPredictor:
        predictor, name = model.predictor, request.path_params.get("name", model.name)
        if name != model.name:
            raise HTTPException(404, f"There is no model {name!r} here, only {model.name!r}.")
        if (version := request.path_params.get("version")) not in (None, version_of(predictor)):
            raise HTTPException(404, f"Version {version} is not loaded, only {version_of(predictor)}.")
        return predictor

    async def respond(request: Request, read: rest.Read, write: rest.Write, is_tagging: bool = True) -> Response:
        """Takes a request from its body to its answer."""

        def answer(raw: Scores) -> Response:
            prediction = predictor.answer(raw, asked.top_k, asked.allowed)
            content = _json_in_parts(write(asked, prediction, predictor))
            if is_tagging:
                counts.count_answers(prediction)
            return Response(content.encode(errors="backslashreplace"), media_type="application/json")

        async with uploads.body(request) as body:
            predictor = named_predictor(request)
            asked = await _done(partial(read, body, predictor, limits), size=len(body))
            raw = await _unless_gone(request, turns.scores(predictor, asked.texts))
            return await _done(partial(answer, raw), size=len(body) + len(asked.texts) * len(predictor.labels))

    @app.post("/tag", **_docs(tag_json.TagRequest, tag_json.TagAnswer))
    async def tag(request: Request) -> Response:
        """Gives each text its labels, best first, with their scores. A text is a string, or a record of columns."""
        return await respond(request, tag_json.read, partial(tag_json.answer, limits=limits))

    @app.post("/v1/models/{name}:predict", **_docs(predict_json.PredictRequest, predict_json.PredictAnswer))
    @app.post("/v1/models/{name}/versions/{version}:predict", include_in_schema=False)
    async def predict(name: str, request: Request) -> Response:
        """Scores every label. `instances` are answered by `predictions`, one for each text; `inputs` by `outputs`."""
        return await respond(request, predict_json.read, predict_json.answer)

    @app.post("/v1/models/{name}:drift", **_docs(predict_json.PredictRequest, dict[str, Any]))
    async def drift(name: str, request: Request) -> Response:
        """Compares the texts with those on which the model was validated, as `core-tf drift` does."""
        return await respond(request, partial(predict_json.read, lists_labels=False), _drift_answer, is_tagging=False)

    @app.get("/v1/models/{name}")
    @app.get("/v1/models/{name}/versions/{version}", include_in_schema=False)
    async def status(name: str, request: Request) -> Response:
        """Says which version answers."""
        state = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
        return JSONResponse({"model_version_status": [{"version": version_of(named_predictor(request)), **state}]})

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """Gives the server's counts, for Prometheus."""
        text = prometheus_client.generate_latest(counts.registry)
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")

    _answer_errors(app, model.name)
    return counts.watching(app)


def _drift_answer(asked: rest.Asked, prediction: Prediction, predictor: OnnxPredictor) -> dict[str, Any]:
    return predictor.drift((Example(*row) for row in enumerate(asked.texts, 1)), prediction)


async def _done(work: Callable[[], T], size: int) -> T:
    """Does work on so many bytes or scores. Little work takes less time than handing it to a thread."""
    return work() if size <= _LITTLE_WORK else await asyncio.to_thread(work)


async def _unless_gone(request: Request, work: Awaitable[Scores]) -> Scores:
    """Awaits the work, and cancels it if the client goes away. After the body, that is the only news that can come."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


def _json_in_parts(value: Any) -> str:
    """Writes JSON one item of a list at a time. One long call of the library would stop every other thread."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dumps(key)}:{_json_in_parts(item)}" for key, item in value.items()) + "}"
    return "[" + ",".join(map(_dumps, value)) + "]" if isinstance(value, list) else _dumps(value)


def _answer_errors(app: FastAPI, name: str) -> None:
    @app.exception_handler(UserError)
    async def refuse_request(request: Request, error: UserError) -> Response:
        content = {"error": str(error)}
        if isinstance(error, Stalled):
            return JSONResponse(content, 408, {"Connection": "close"})
        if isinstance(error, Busy):
            return Refusal(content, 503, {"Retry-After": "1"})
        return Refusal(content, 413 if isinstance(error, rest.TooLarge) else 400)

    @app.exception_handler(ClientDisconnect)
    async def drop(request: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=_CLIENT_GONE)

    @app.exception_handler(HTTPException)
    async def refuse_address(request: Request, error: HTTPException) -> Response:
        problem = f"{error.detail.rstrip('.')}. Texts go by POST to /tag or /v1/models/{name}:predict."
        return JSONResponse({"error": problem}, error.status_code, error.headers)


def _docs(request: type[rest.Request], answer: Any) -> dict[str, Any]:
    """Describes a route that reads its own body, since FastAPI would read one of any size."""
    body = {"required": True, "content": {"application/json": {"schema": request.model_json_schema()}}}
    error = {"model": dict[Literal["error"], str]}
    return {"openapi_extra": {"requestBody": body}, "responses": {200: {"model": answer}, "4XX": error, 503: error}}
