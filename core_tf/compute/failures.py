"""Says what went wrong on a device, and why TensorFlow cannot use this machine's NVIDIA GPUs.

TensorFlow writes such things to a log that the command line hides, and raises a vaguer error or none.
"""

from __future__ import annotations

import errno
import functools
import logging
import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import tensorflow as tf

from core_tf.errors import Hung, UserError
from core_tf.files import FULL_DISK

log = logging.getLogger(__name__)
T = TypeVar("T")
_DRIVER_VERSION = Path("/proc/driver/nvidia/version")
# oneDNN is a CPU's library, despite its name.
_GPU_ERROR = re.compile(r"cuda|(?<!one)dnn(?!l)|blas|nccl|ptx|libdevice|JIT compilation|kernel image", re.IGNORECASE)
_ERROR_FOOTER = re.compile(r"\[\[|\d+ (successful|derived)")
_HOPPER = 9  # The H100's generation: the newest that TensorFlow 2.20 has kernels for.
_CHECKLIST = """\
  TensorFlow needs driver 525.60.13 or later, free memory on the GPU, and the CUDA libraries, which `make install` and
  `pip install '.[cuda]'` add. A P40 or a V100 needs driver 580 or earlier, with its proprietary kernel modules and not
  the open ones. If LD_LIBRARY_PATH holds other CUDA libraries, put `env -u LD_LIBRARY_PATH` before the command. To see
  TensorFlow's own cause, put `TF_CPP_MIN_LOG_LEVEL=0` before it. To use the CPU, set CUDA_VISIBLE_DEVICES=""."""


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Turns the failures of a device, or of another worker, into messages with a remedy."""
    try:
        yield
    except (MemoryError, tf.errors.ResourceExhaustedError) as error:
        if FULL_DISK.search(str(error)):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise UserError(
            "Out of memory. Lower --micro_batch_tokens (the batch size stays the same), then run the command "
            "again. Training resumes from its last checkpoint."
        ) from error
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.DeadlineExceededError) as error:
        raise UserError("Another worker was lost. Run the same command on every worker again to resume.") from error
    except tf.errors.OpError as error:
        if _GPU_ERROR.search(last_line(error)) and tf.config.get_visible_devices("GPU"):
            raise _gpu_failure(error) from error
        raise


def unless_hung(function: Callable[[], T], seconds: float) -> T:
    """Calls a function in which devices wait for each other. No signal ends such a wait, so it has its own thread."""
    outcome: Future[T] = Future()

    def call() -> None:
        try:
            outcome.set_result(function())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    if not wait([outcome], seconds).done:
        raise Hung(
            f"The devices have waited for each other for {seconds / 60:g} minutes, so NCCL seems to hang. Put "
            "NCCL_P2P_DISABLE=1 before the command, or CUDA_VISIBLE_DEVICES=0 to use one GPU. NCCL_DEBUG=INFO shows "
            "its own log. Training resumes from its last checkpoint."
        )
    return outcome.result()


def warn_of_unused_gpus() -> None:
    """Warns if the machine has GPUs that TensorFlow does not find and the user did not hide."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not is_hidden and not tf.config.list_physical_devices("GPU") and (found := _nvidia_smi() + _open_modules()):
        log.warning("THIS MACHINE HAS AN NVIDIA GPU, BUT TENSORFLOW SEES NONE: USING THE CPU.\n%s", found + _CHECKLIST)


@functools.cache
def check_gpus() -> None:
    """Computes a little on each GPU in use: TensorFlow lists a GPU before it knows that it works."""
    if missing := _missing_kernels():
        log.warning("%s The driver now compiles them, which may take 30 minutes, or fail.", missing)
    try:
        for gpu in tf.config.list_logical_devices("GPU"):
            with tf.device(gpu.name):
                # An RTX 50 may run cuBLAS and cuDNN, and still fail on TensorFlow's own kernels, such as these.
                matrix = tf.tanh(tf.cast(tf.ones([8, 8], tf.int64), tf.float32) * 0.5)
                tf.nn.conv1d(tf.matmul(matrix, matrix)[None], tf.ones([3, 8, 8]), stride=1, padding="SAME").numpy()
    except tf.errors.OpError as error:
        raise _gpu_failure(error) from error


def gpu_generations() -> list[int]:
    """Gives the major compute capability of each GPU in use."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [detail.get("compute_capability", (0, 0))[0] for detail in details]


def _missing_kernels() -> str:
    """Says so if a GPU is of a later generation than any that this TensorFlow was compiled for."""
    names = tf.sysconfig.get_build_info().get("cuda_compute_capabilities", [])  # Such as sm_75 and compute_80.
    built, newest = [int(re.sub(r"\D", "", name)) // 10 for name in names], max(gpu_generations(), default=0)
    if not built or newest <= max(built):
        return ""
    return f"TensorFlow {tf.__version__} has no kernels for this GPU, of compute capability {newest}. " + (
        "For 2.20, which has them, delete .venv and run `make install`, or install on Python 3.12 or 3.13."
        if newest <= _HOPPER
        else "Neither 2.15 nor 2.20 has them."
    )


def _gpu_failure(error: tf.errors.OpError) -> UserError:
    cause = f"{last_line(error)} {_missing_kernels()}".strip()
    return UserError(f"TensorFlow found a GPU, but cannot compute on it: {cause}\n{_nvidia_smi()}{_CHECKLIST}")


def last_line(error: tf.errors.OpError) -> str:
    """The error's own words, which follow the stack trace of the graph's node that failed."""
    lines = [line.strip() for line in error.message.splitlines()]
    return next((line for line in reversed(lines) if line and not _ERROR_FOOTER.match(line)), "")


def _open_modules() -> str:
    """Says so if the driver has the open kernel modules, with which nvidia-smi does not even list an older GPU."""
    with suppress(OSError):
        if b"Open Kernel Module" in _DRIVER_VERSION.read_bytes():
            return "  The driver has NVIDIA's open kernel modules, which cannot drive a GPU older than a T4.\n"
    return ""


def _nvidia_smi() -> str:
    """Quotes what nvidia-smi says of each GPU and its driver, or of why it cannot reach them."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace", timeout=60)
    except OSError:
        return ""
    except subprocess.TimeoutExpired:  # A GPU in a bad state can hang any program that asks about it.
        return "  nvidia-smi gave no answer in a minute.\n"
    return "".join(f"  nvidia-smi: {line}\n" for line in done.stdout.splitlines() if line and "No devices" not in line)
