"""TF Serving's REST routes, on FastAPI and Uvicorn."""

from __future__ import annotations

import asyncio
import json
import logging
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

import core_tf
from core_tf.data.examples import Example
from core_tf.errors import UserError
from core_tf.runtime import rest
from core_tf.runtime.live_model import LiveModel, version_of
from core_tf.runtime.predictor import OnnxPredictor

log = logging.getLogger(__name__)
_SPARE_WORKERS = 2  # Beyond one for each core, so that a small request need not wait for large ones.
_SECONDS_TO_DRAIN = 5
_SECONDS_TO_FINISH = 30


class Limits(NamedTuple):
    texts: int
    body_bytes: int


def listening(host: str, port: int) -> socket.socket:
    """Takes the port. That comes first, so that one in use is reported before a model is loaded."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}:{port} ({error.strerror}). Give another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or an answer's body waits 40 ms after its header.
    return listener


def serve(model: LiveModel, listener: socket.socket, limits: Limits) -> None:
    """Answers until a signal comes, then finishes the requests that have begun."""
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    log.info("Serving %s/v1/models/%s:predict, which %s/docs describes.", address, quote(model.name), address)
    with ThreadPoolExecutor(model.predictor.threads + _SPARE_WORKERS) as workers:
        app = _application(model, limits, workers)
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_SECONDS_TO_FINISH)
        uvicorn.Server(config).run([listener])


def _application(model: LiveModel, limits: Limits, workers: ThreadPoolExecutor) -> FastAPI:
    summary = (
        f"Serves the model {model.name}. A request holds up to {limits.texts} texts and {limits.body_bytes} bytes."
    )
    app = FastAPIOffline(title="core-tf", version=core_tf.__version__, summary=summary, redoc_url=None)
    predict_docs: dict[str, Any] = {
        "openapi_extra": {"requestBody": {"required": True, **_json_content(rest.REQUEST_SCHEMA)}},
        "responses": {200: _json_content(rest.ANSWER_SCHEMA), "4XX": _json_content(rest.ERROR_SCHEMA)},
    }

    def named_predictor(request: Request) -> OnnxPredictor:
        predictor, version = model.predictor, request.path_params.get("version")
        if request.path_params["name"] != model.name:
            raise HTTPException(404, f"There is no model {request.path_params['name']!r} here, only {model.name!r}.")
        if version not in (None, version_of(predictor)):
            raise HTTPException(404, f"Version {version} is not loaded, only {version_of(predictor)}.")
        return predictor

    def answer(request: Request, body: bytes) -> Response:
        predictor, asked = named_predictor(request), rest.read_request(body, limits.texts)
        prediction = predictor.predict(asked.texts, allowed=predictor.allowed(asked.only_labels, asked.without_labels))
        return JSONResponse(rest.answer(asked, prediction, predictor.labels))

    def compare(request: Request, body: bytes) -> Response:
        predictor, asked = named_predictor(request), rest.read_request(body, limits.texts)
        result = predictor.drift(Example(*row) for row in enumerate(asked.texts, 1))
        return Response(json.dumps(result), media_type="application/json")  # In ASCII, as a text may be no Unicode.

    async def in_a_worker(work: Callable[[Request, bytes], Response], request: Request) -> Response:
        body = await _body(request, limits.body_bytes)
        if body is None:
            problem = f"The body is larger than --max_body_bytes, which is {limits.body_bytes}. Send it in parts."
            return _EarlyAnswer({"error": problem}, 413)
        return await asyncio.get_running_loop().run_in_executor(workers, work, request, body)

    @app.post("/v1/models/{name}:predict", **predict_docs)
    @app.post("/v1/models/{name}/versions/{version}:predict", include_in_schema=False)
    async def predict(name: str, request: Request) -> Response:
        """Tags texts. `instances` are answered by `predictions`, one for each text, and `inputs` by `outputs`."""
        return await in_a_worker(answer, request)

    @app.post("/v1/models/{name}:drift", openapi_extra=predict_docs["openapi_extra"])
    async def drift(name: str, request: Request) -> Response:
        """Compares the texts with those on which the model was validated, as `core-tf drift` does."""
        return await in_a_worker(compare, request)

    @app.get("/v1/models/{name}")
    @app.get("/v1/models/{name}/versions/{version}", include_in_schema=False)
    async def status(name: str, request: Request) -> Response:
        """Says which version answers."""
        state = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
        return JSONResponse({"model_version_status": [{"version": version_of(named_predictor(request)), **state}]})

    @app.exception_handler(UserError)
    async def refuse_body(request: Request, error: UserError) -> Response:
        return JSONResponse({"error": str(error)}, 413 if isinstance(error, rest.TooLarge) else 400)

    @app.exception_handler(HTTPException)
    async def refuse_address(request: Request, error: HTTPException) -> Response:
        problem = f"{error.detail.rstrip('.')}. Texts go by POST to /v1/models/{model.name}:predict."
        return JSONResponse({"error": problem}, error.status_code, error.headers)

    return app


async def _body(request: Request, limit: int) -> bytes | None:
    """Reads the body; None as soon as it is known to be over the limit."""
    if int(request.headers.get("content-length", 0)) > limit:
        return None
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > limit:
                return None
    except ClientDisconnect as error:
        raise UserError("The body was cut short. Send it again.") from error
    return bytes(body)


class _EarlyAnswer(JSONResponse):
    """Goes out at once, then discards what the client still sends: a closed connection would hide the answer."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def drain() -> None:
            while (await receive()).get("more_body"):
                pass

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(drain(), _SECONDS_TO_DRAIN)
        await send({"type": "http.response.body"})


def _json_content(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
