"""Cuts a stream of examples into chunks, so that memory stays flat however long the stream is."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterator

from core_tf.data.examples import Example

_ROWS = 2048  # Enough that sorting by length leaves little padding.
_CHARACTERS = 16_000_000


def chunks(examples: Iterator[Example | None]) -> Iterator[list[Example]]:
    """Groups examples into lists of a bounded size. A None ends a chunk early."""
    chunk: list[Example] = []
    characters = 0
    for example in examples:
        if example:
            chunk.append(example)
            characters += len(example.text)
        if chunk and (not example or len(chunk) == _ROWS or characters > _CHARACTERS):
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk


def with_pauses(examples: Iterator[Example]) -> Iterator[Example | None]:
    """Gives None when the source has nothing ready: its writer may be waiting for our answer."""
    arrived: queue.Queue[Example | Exception] = queue.Queue(maxsize=64)

    def read() -> None:
        try:
            for example in examples:
                arrived.put(example)
            arrived.put(StopIteration())
        except Exception as error:  # Raised again in the thread that can report it.
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        try:
            item = arrived.get(timeout=0.01)
        except queue.Empty:
            yield None
            item = arrived.get()
        if isinstance(item, Example):
            yield item
            continue
        yield None
        if isinstance(item, StopIteration):
            return
        raise item
