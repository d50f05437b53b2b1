"""Measures `core-tf serve` under load on the loopback address, beside the Tagger in bulk. It needs `wrk`."""

from __future__ import annotations

import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.data.reading.reader import stream_texts
from core_tf.errors import UserError
from core_tf.options import REQUIRED, Options, option
from core_tf.tagger import Tagger
from experiments.bench.commands import seconds
from experiments.markdown import markdown_table

_LARGE_REQUESTS, _LARGE_REQUEST_TEXTS = 4, 300
# Posts each line of a file in turn, and ends by printing its figures as JSON.
_WRK_SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do table.insert(requests, wrk.format("POST", nil, nil, body)) end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
function done(summary, latency)
  local failed = 0
  for _, count in pairs(summary.errors) do failed = failed + count end
  print(string.format("[%f, %f, %f, %d]", 1e6 * summary.requests / summary.duration,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, failed))
end
"""


@dataclass(frozen=True)
class LoadFlags(Options):
    """Load"""

    model_dir: Path = option(REQUIRED, "An ONNX export.")
    data: Path = option(REQUIRED, "A file of texts.")
    clients: int = option(32, "The connections, each of which sends one text at a time.", at_least=1)
    turns: int = option(5, "The turns of the server and of the Tagger.", at_least=1)


OPTIONS = (LoadFlags,)


def run(values: Values) -> None:
    flags = LoadFlags.from_values(values)
    texts, tagger = [row.text for row in stream_texts(flags.data)], Tagger(flags.model_dir)
    tagger.predict(texts)
    turns = []
    with served(flags.model_dir) as url:
        for _ in range(flags.turns):
            bulk = len(texts) / seconds(lambda: tagger.predict(texts))
            rate, median, slowest = _one_text_requests(url, texts, flags.clients)
            turns.append([bulk, rate, rate / bulk, median, slowest, 1e3 * _wait_beside_large_requests(url, texts)])
    titles = ["Tagger, texts a second", "Requests a second", "Their ratio", "p50, ms", "p99, ms"]
    rows = [
        [title, *(f"{summary(column):,.2f}" for summary in (statistics.median, min, max))]
        for title, column in zip([*titles, "Longest wait beside large requests, ms"], zip(*turns))
    ]
    print(markdown_table(["", "Median", "Lowest", "Highest"], rows))


@contextmanager
def served(model_dir: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/tag"
    with subprocess.Popen(
        [sys.executable, "-m", "core_tf", "serve", f"--model_dir={model_dir}", f"--port={port}"]
    ) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    post_texts(url, ["Are you there?"])
                    break
                time.sleep(0.2)
            yield url
        finally:
            server.terminate()


def post_texts(url: str, texts: list[str]) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    direct.open(url, json.dumps({"texts": texts}).encode()).read()


def _one_text_requests(url: str, texts: list[str], clients: int) -> list[float]:
    """Gives the requests a second, and the 50th and 99th percentiles of their milliseconds."""
    with tempfile.TemporaryDirectory() as scratch:
        script, bodies = Path(scratch) / "post.lua", Path(scratch) / "bodies"
        script.write_text(_WRK_SCRIPT)
        bodies.write_text("".join(f"{json.dumps({'texts': [text]})}\n" for text in texts))
        command = ["wrk", "-t1", f"-c{clients}", "-d8s", "--timeout=30s", f"-s{script}", url, "--", str(bodies)]
        *figures, failed = json.loads(subprocess.check_output(command).splitlines()[-1])
    if failed:
        raise UserError(f"{failed} requests failed, so the speed means nothing. Lower --clients.")
    return figures


def _wait_beside_large_requests(url: str, texts: list[str]) -> float:
    """Sends one text after another while the large requests last, and gives the longest wait in seconds."""
    large = [texts[index % len(texts)] for index in range(_LARGE_REQUEST_TEXTS)]
    with ThreadPoolExecutor(_LARGE_REQUESTS) as pool:
        pending, waits = [pool.submit(post_texts, url, large) for _ in range(_LARGE_REQUESTS)], [0.0]
        while not all(request.done() for request in pending):
            waits.append(seconds(lambda: post_texts(url, texts[:1])))
        for request in pending:
            request.result()
    return max(waits)


if __name__ == "__main__":
    run_script(sys.modules[__name__])
