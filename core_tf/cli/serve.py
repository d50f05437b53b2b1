"""Answers HTTP requests with an ONNX export, TF Serving's among them, and takes up each new version."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from core_tf.cli import common
from core_tf.options import REQUIRED, Options, option


@dataclass(frozen=True)
class ServeFlags(Options):
    """Server"""

    model_dir: Path = option(REQUIRED, "The folder of `export --to=onnx`; or one version in it, to stay with that.")
    host: str = option("127.0.0.1", "The address to listen on; 0.0.0.0 lets in other machines, with no login.")
    port: int = option(8501, "The port; 0 takes any free one.", at_least=0, at_most=65535)
    threads: int | None = option(None, "The cores to score on; else all.", at_least=1)
    max_texts: int = option(2048, "The most texts in one request.", at_least=1)
    max_body_bytes: int = option(8_000_000, "The largest request, also when it is unpacked.", at_least=1)
    max_answer_bytes: int = option(32_000_000, "The largest answer, by an estimate.", at_least=1)
    max_queue: int = option(8192, "The most texts that may wait; a request beyond that gets 503.", at_least=1)


OPTIONS = (ServeFlags,)


def run(values: common.Values) -> None:
    from core_tf.serving.http import rest, server
    from core_tf.serving.http.live_model import LiveModel

    flags = ServeFlags.from_values(values)
    limits = rest.Limits(flags.max_texts, flags.max_body_bytes, flags.max_answer_bytes, flags.max_queue)
    with server.listening(flags.host, flags.port) as listener:
        model = LiveModel(flags.model_dir, flags.threads)
        with model.following_versions():
            server.serve(model, listener, limits)
