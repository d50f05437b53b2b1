"""SIGTERM and Ctrl-C ask the loop to stop at its next safe point."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from core_tf.errors import Stopped


@dataclass
class StopRequest:
    signal_number: int = 0

    def raise_if_asked(self) -> None:
        if self.signal_number:
            raise Stopped(self.signal_number)


@contextmanager
def deferring_signals(request: StopRequest) -> Iterator[None]:
    """Notes in `request` a signal that comes during the block, in place of acting on it."""

    def note(number: int, frame: FrameType | None) -> None:
        request.signal_number = number

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
