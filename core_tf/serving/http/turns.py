"""Scores the texts of many requests in slices, in which the requests take turns."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence

from core_tf.answers.predictor import Scores
from core_tf.errors import UserError
from core_tf.serving.predictor import OnnxPredictor

_SLICES_AT_ONCE = 2  # One is tokenized while the other is scored.
_SLICE_TOKENS_PER_CORE = 512
_CHARACTERS_PER_TOKEN = 4  # In English. A slice's size need only be about right.


class Busy(UserError):
    """The server has no room for a request now, and may have soon."""


class _Job:
    """One request's texts. The shortest go first, since texts of one length share a micro-batch."""

    def __init__(self, predictor: OnnxPredictor, texts: Sequence[str]) -> None:
        self.predictor, self.texts = predictor, texts
        self.waiting = deque(sorted(range(len(texts)), key=lambda row: len(texts[row])))
        self.scored: dict[int, Scores] = {}
        self.finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()


class Turns:
    """Fills each slice with one text from each waiting request, round after round.

    So a small request waits for one slice however large the others are, and small requests share a slice.
    Only the scoring runs in other threads. All else runs in the event loop, and so needs no lock.
    """

    def __init__(self, max_queue: int) -> None:
        self._max_queue = max_queue
        self._jobs: deque[_Job] = deque()
        self._workers: set[asyncio.Task[None]] = set()

    @property
    def queued_texts(self) -> int:
        return sum(len(job.waiting) for job in self._jobs)

    async def scores(self, predictor: OnnxPredictor, texts: Sequence[str]) -> Scores:
        """Gives what `predictor.scores` does. If it is cancelled, the texts that still wait are dropped."""
        if not texts:
            return predictor.scores(texts)
        if (queued := self.queued_texts) and queued + len(texts) > self._max_queue:
            raise Busy(f"{queued} texts are waiting, and --max_queue is {self._max_queue}. Try again shortly.")
        self._jobs.append(job := _Job(predictor, texts))
        while len(self._workers) < _SLICES_AT_ONCE:
            self._workers.add(asyncio.create_task(self._work()))
        try:
            await job.finished
        finally:
            if job.waiting:
                self._jobs.remove(job)
        return Scores.stack([job.scored[row] for row in range(len(texts))])

    async def _work(self) -> None:
        while self._jobs:
            await self._score(self._next_slice())
        self._workers -= {asyncio.current_task()}

    def _next_slice(self) -> list[tuple[_Job, int]]:
        """Takes texts until the slice is full, or until the next one is for another version of the model."""
        predictor, taken = self._jobs[0].predictor, []
        room = _SLICE_TOKENS_PER_CORE * predictor.threads
        while room > 0 and self._jobs and self._jobs[0].predictor is predictor:
            job = self._jobs.popleft()
            taken.append((job, row := job.waiting.popleft()))
            room -= min(len(job.texts[row]) // _CHARACTERS_PER_TOKEN, predictor.kept_tokens) + 2
            if job.waiting:
                self._jobs.append(job)
        return taken

    async def _score(self, taken: list[tuple[_Job, int]]) -> None:
        try:
            scores = await asyncio.to_thread(taken[0][0].predictor.scores, [job.texts[row] for job, row in taken])
        except Exception as error:  # It fails this slice's requests, and the worker goes on.
            for job, _ in taken:
                if not job.finished.done():
                    job.finished.set_exception(error)
            return
        for place, (job, row) in enumerate(taken):
            job.scored[row] = scores.rows(slice(place, place + 1))
            if len(job.scored) == len(job.texts) and not job.finished.done():
                job.finished.set_result(None)
