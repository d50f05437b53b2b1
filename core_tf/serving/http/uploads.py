"""Reads the bodies of requests, within bounds on each one's size, on their sum, and on a client's silence."""

from __future__ import annotations

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from core_tf.errors import UserError
from core_tf.serving.http.rest import TooLarge
from core_tf.serving.http.turns import Busy

_SECONDS_OF_SILENCE = 5
_LARGEST_BODIES_HELD = 8
_SMALL_BYTES = 65_536  # Such a body always finds room, so that large uploads cannot shut out everyone else.
_UPLOADED = "core_tf.uploaded"  # In a request's scope: whether its last byte has come.


class Stalled(UserError):
    """A client stopped in the middle of its body."""


class Uploads:
    def __init__(self, max_body_bytes: int) -> None:
        self._limit, self._held = max_body_bytes, 0

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytearray]:
        """Gives the unpacked body. It counts as held until the block ends, since its texts stay in memory as long."""
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            while not request.scope.get(_UPLOADED):
                self._add(body, await _next_part(request))
            if request.headers.get("content-encoding", "").lower() == "gzip":
                unpacked = _unpacked(body, self._limit + 1)
                self._release(body)
                self._add(body, unpacked)
                del unpacked
            yield body
        finally:
            self._release(body)

    def _add(self, body: bytearray, part: bytes) -> None:
        self._check_size(size := len(body) + len(part))
        if size > _SMALL_BYTES and self._held + len(part) > _LARGEST_BODIES_HELD * self._limit:
            raise Busy(f"Other requests hold {_LARGEST_BODIES_HELD} times --max_body_bytes. Try again shortly.")
        body += part
        self._held += len(part)

    def _release(self, body: bytearray) -> None:
        self._held -= len(body)
        body.clear()  # An error's traceback would keep it.

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(f"The body is larger than --max_body_bytes, which is {self._limit}. Send it in parts.")


class Refusal(JSONResponse):
    """Goes out at once, then discards what the client still sends: a closed connection would hide the answer."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def drain() -> None:
            while not scope.get(_UPLOADED) and (await receive()).get("more_body"):
                pass

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(drain(), _SECONDS_OF_SILENCE)
        await send({"type": "http.response.body"})


async def _next_part(request: Request) -> bytes:
    try:
        message = await asyncio.wait_for(request.receive(), _SECONDS_OF_SILENCE)
    except asyncio.TimeoutError as error:
        raise Stalled(f"No more of the body came for {_SECONDS_OF_SILENCE} seconds. Send it again.") from error
    if message["type"] == "http.disconnect":
        raise ClientDisconnect
    request.scope[_UPLOADED] = not message.get("more_body")
    return message.get("body", b"")


def _unpacked(body: bytearray, most_bytes: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most_bytes)
    except (EOFError, OSError, zlib.error) as error:
        raise UserError(f"The body is not valid gzip ({error}). Mend it, or leave out Content-Encoding.") from error
