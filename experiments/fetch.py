"""Downloads one file over HTTP, with progress and a timeout."""

from __future__ import annotations

import http.client
import logging
import socket
import ssl
import time
import urllib.error
import urllib.request
from typing import BinaryIO

from core_tf.terminal import describe_duration, progress_bar

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30  # Of silence, not of the whole download.
_ATTEMPTS = 3
_CHUNK_BYTES = 1 << 16
_BUSY = (http.HTTPStatus.TOO_MANY_REQUESTS, http.HTTPStatus.SERVICE_UNAVAILABLE)
_USUAL_WAIT, _LONGEST_WAIT = 10, 300  # Seconds.
_CUT = (http.client.IncompleteRead, ConnectionError, ssl.SSLError)


class FetchError(Exception):
    """The network or the server failed. A fault of the disk stays an OSError."""


def fetch(url: str, file: BinaryIO, title: str) -> None:
    """Writes what `url` holds to `file`, and starts again if the connection is cut or the server is busy."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            _fetch_once(url, file, title)
            return
        except _CUT as error:
            if attempt == _ATTEMPTS:
                raise FetchError(f"the connection was cut {_ATTEMPTS} times") from error
            log.warning("The connection was cut. Starting the download again.")
        except urllib.error.HTTPError as error:
            if error.code not in _BUSY or attempt == _ATTEMPTS:
                raise FetchError(str(error)) from error
            _wait_as_asked(error)
        except (socket.timeout, TimeoutError) as error:
            raise FetchError(f"timed out after {TIMEOUT_SECONDS} seconds of silence") from error
        except (urllib.error.URLError, http.client.HTTPException, ValueError) as error:
            raise FetchError(str(error)) from error


def _wait_as_asked(refusal: urllib.error.HTTPError) -> None:
    from urllib3 import Retry, exceptions

    try:
        seconds = Retry().parse_retry_after(refusal.headers.get("Retry-After", ""))
    except exceptions.InvalidHeader:
        seconds = _USUAL_WAIT
    if seconds > _LONGEST_WAIT:
        raise FetchError(f"{refusal}; the server asks to try again in {describe_duration(seconds)}") from refusal
    log.warning("The server is busy. Trying again in %s.", describe_duration(seconds))
    time.sleep(seconds)


def _fetch_once(url: str, file: BinaryIO, title: str) -> None:
    file.seek(0)
    file.truncate()
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
        with progress_bar(desc=title, total=response.length, unit="B", unit_scale=True) as bar:
            while chunk := response.read(_CHUNK_BYTES):
                bar.update(file.write(chunk))
        if response.length:  # What the server promised and did not send. A read in pieces does not raise for it.
            raise http.client.IncompleteRead(b"", response.length)
