"""What the server counts, in Prometheus's format."""

from __future__ import annotations

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core_tf.answers.decision import Prediction

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self, queued_texts: Callable[[], int], version: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "core_tf_requests", "Requests that have ended.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "core_tf_request_seconds", "The time to an answer's start.", ["route"], registry=registry, buckets=_SECONDS
        )
        self._answers = Counter("core_tf_answers", "Texts that were tagged.", ["sure"], registry=registry)
        Gauge("core_tf_queued_texts", "Texts that wait to be scored.", registry=registry).set_function(queued_texts)
        Gauge("core_tf_model_version", "The version that answers.", registry=registry).set_function(version)

    def count_answers(self, prediction: Prediction) -> None:
        """Counts the sure and the unsure answers. Those of a model that has no rule for it are neither."""
        if prediction.sure is None:
            self._answers.labels("unknown").inc(len(prediction.scores))
        else:
            self._answers.labels("true").inc(int(prediction.sure.sum()))
            self._answers.labels("false").inc(int((~prediction.sure).sum()))

    def watching(self, app: ASGIApp) -> ASGIApp:
        """Wraps an application, to count and time its requests."""

        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            start = time.perf_counter()

            async def send_counted(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = getattr(scope.get("route"), "name", "other")  # A path would let clients add series.
                    self._requests.labels(route, message["status"]).inc()
                    self._seconds.labels(route).observe(time.perf_counter() - start)
                await send(message)

            await app(scope, receive, send_counted)

        return watched
