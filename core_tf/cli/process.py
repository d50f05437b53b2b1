"""What the command line does to its process: defaults for TensorFlow, and a witness of a sudden end.

The library does neither.
"""

from __future__ import annotations

import ctypes
import faulthandler
import logging
import os
import platform
import resource
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from core_tf.limits import usable_cores

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_RESUMES = "Training resumes from its last checkpoint."
_LESS_MEMORY = "lower --micro_batch_tokens, then run the command again."
_KILLED = f"Error: core-tf was killed. Out of memory is the usual cause: {_LESS_MEMORY} {_RESUMES}"
_CRASHED = (
    "Error: core-tf crashed in native code, which is a fault in it or in TensorFlow. Please report the lines above. "
    f"TF_ENABLE_ONEDNN_OPTS=0 may get round it. {_RESUMES}"
)
_CRASHED_UNDER_CAP = (
    f"Error: core-tf crashed under a cap on its memory (ulimit -v). Out of memory is a likely cause: {_LESS_MEMORY} "
    f"{_RESUMES}"
)
# A crash writes its stack to the pipe before the pipe closes. A kill writes nothing.
_WITNESS = """
message=$0
while IFS= read -r line; do printf '%s\\n' "$line" >&2; message=$1; done
printf '\\n%s\\n' "$message" >&2
"""
# Abseil's lines, such as "I0000 00:00:1700000000.000000  123 gpu_device.cc:2020] Created device". A fatal one passes.
_NATIVE_LOG_FILTER = """
while IFS= read -r line; do
    case $line in
    [IWE][0-9][0-9][0-9][0-9]" "*"] "* | "WARNING: All log messages before absl"*) ;;
    *) printf '%s\\n' "$line" >&2 ;;
    esac
done
"""


def configure_process() -> None:
    """Sets fast, quiet defaults. An environment variable that is already set wins."""
    if platform.machine() == "x86_64":  # On ARM, TensorFlow knows best which processors oneDNN suits.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on AMD, where it also pays.
    if usable_cores() < (os.cpu_count() or 1):  # Under a quota, a thread for each core of the host would crawl.
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(usable_cores()))
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
        for library in ("tensorflow", "absl", "huggingface_hub"):
            logging.getLogger(library).addFilter(lambda record: record.levelno >= logging.CRITICAL)
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        warnings.filterwarnings("ignore", category=FutureWarning, module="google")
        warnings.filterwarnings("ignore", module="tensorflow_hub|tensorflow_addons")
    _keep_freed_memory()


def hide_native_logs() -> None:
    """Filters what native code writes to standard error. On 2.20, TF_CPP_MIN_LOG_LEVEL misses XLA's and a GPU's."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3" or sys.stderr is None:
        return
    # Its own session keeps Ctrl-C from it. It ends when this process does.
    sieve = subprocess.Popen(
        ["/bin/sh", "-c", _NATIVE_LOG_FILTER], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    )
    assert sieve.stdin
    sys.stderr = os.fdopen(os.dup(2), "w", 1, encoding=sys.stderr.encoding, errors=sys.stderr.errors)
    os.dup2(sieve.stdin.fileno(), 2)
    sieve.stdin.close()


def _keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor to the kernel, which makes the next one pay for its pages again."""
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@contextmanager
def explaining_sudden_end() -> Iterator[None]:
    """Keeps a small second process waiting, which speaks if this one ends without leaving the block."""
    is_capped = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    command = ["/bin/sh", "-c", _WITNESS, _KILLED, _CRASHED_UNDER_CAP if is_capped else _CRASHED]
    was_enabled = faulthandler.is_enabled()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as witness:
        assert witness.stdin and sys.__stderr__
        faulthandler.enable(witness.stdin, all_threads=False)
        try:
            yield
        finally:
            faulthandler.disable()
            if was_enabled:
                faulthandler.enable(sys.__stderr__)
            witness.kill()
