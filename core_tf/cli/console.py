"""What a command shows: results on standard output, messages on standard error, no traceback for a mistake."""

from __future__ import annotations

import io
import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from tqdm import tqdm

from core_tf.errors import Hung, Stopped, UserError
from core_tf.files import FULL_DISK
from core_tf.terminal import printable

log = logging.getLogger("core_tf")
_MOST_LINES = 200


class _Handler(logging.StreamHandler):
    def emit(self, record: logging.LogRecord) -> None:
        with tqdm.external_write_mode(sys.stderr) if sys.stderr.isatty() else nullcontext():  # A bar makes room.
            super().emit(record)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"{record.levelname.capitalize()}: " if record.levelno >= logging.WARNING else ""
        return prefix + printable(record.getMessage())


def print_json(value: Any) -> None:
    print(printable(_indented(value)))


def _indented(value: Any, indent: str = "") -> str:
    """Writes JSON with a line for each entry of an object. One with an entry for each of many labels takes one line."""
    if not isinstance(value, dict) or not value:
        return json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\n" + indent)
    if len(value) > _MOST_LINES:
        return json.dumps(value, ensure_ascii=False)
    entries = (f"{indent}  {_indented(str(key))}: {_indented(item, indent + '  ')}" for key, item in value.items())
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


def _stop(signal_number: int, frame: object) -> None:
    raise Stopped(signal_number)


def exit_cleanly(command: Callable[[], None]) -> None:
    """Runs a command with its log on standard error, and turns each way that it can end into a status."""
    handler = _Handler()
    handler.setFormatter(_Formatter())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # JSON is UTF-8 in any locale.
    signal.signal(signal.SIGTERM, _stop)  # An exception lets half-written files be cleared away.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # The terminal was closed; `nohup` ignores that.
        signal.signal(signal.SIGHUP, _stop)
    try:
        command()
        sys.stdout.flush()
    except UserError as error:
        log.error("%s", error)
        if isinstance(error, Hung):
            os._exit(1)
        sys.exit(1)
    except ModuleNotFoundError as error:
        log.error("%s", _missing_package(error.name))
        sys.exit(1)
    except KeyboardInterrupt as stop:
        log.info("Interrupted.")
        sys.exit(128 + (stop.signal_number if isinstance(stop, Stopped) else signal.SIGINT))
    except BrokenPipeError:  # `| head` has seen enough; Python would flush again on exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        is_full = FULL_DISK.search(str(error))
        if not (is_full or isinstance(error, OSError)):
            raise
        sys.unraisablehook = lambda _: None  # A half-written file fails again when it is collected.
        if is_full:
            log.error("The disk is full (%s). Free some space, then run the command again.", is_full[0])
        else:
            log.error("%s. Check the path and its permissions, then run the command again.", error)
        sys.exit(1)


def _missing_package(name: str | None) -> str:
    """Explains a package that is missing because core-tf was installed only to serve."""
    if name == "pyarrow":
        return "Parquet needs a package that the light install lacks: pip install pyarrow"
    return (
        f"This needs the package {name}, which is not installed. The light install only runs "
        "the verbs that take --model_dir: for the rest, install core-tf again without --no-deps."
    )
