"""Takes a port, and answers on it with Uvicorn."""

from __future__ import annotations

import logging
import socket
from urllib.parse import quote

import uvicorn

from core_tf.errors import UserError
from core_tf.serving.http.live_model import LiveModel
from core_tf.serving.http.rest import Limits
from core_tf.serving.http.routes import application

log = logging.getLogger(__name__)
_SECONDS_TO_FINISH = 30
_SECONDS_UNREAD = 30
_SECONDS_IDLE = 620  # A load balancer keeps a connection for up to 600, and answers 502 if we close it first.


def listening(host: str, port: int) -> socket.socket:
    """Takes the port. That comes first, so that one in use is reported before a model is loaded."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}:{port} ({error.strerror}). Give another --port or --host.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or an answer's body waits 40 ms after its header.
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux. Uvicorn would keep an answer for ever if its client stops reading.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * _SECONDS_UNREAD)
    return listener


def serve(model: LiveModel, listener: socket.socket, limits: Limits) -> None:
    """Answers until a signal comes, then finishes the requests that have begun."""
    host, port = listener.getsockname()[:2]
    address = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    log.info("Serving %s/v1/models/%s:predict, which %s/docs describes.", address, quote(model.name), address)
    app = application(model, limits)
    config = uvicorn.Config(
        app, log_level="warning", timeout_graceful_shutdown=_SECONDS_TO_FINISH, timeout_keep_alive=_SECONDS_IDLE
    )
    uvicorn.Server(config).run([listener])
