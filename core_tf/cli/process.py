"""Process-wide choices that the command line makes before TensorFlow is imported. The library makes none."""

from __future__ import annotations

import ctypes
import logging
import os
import platform
import warnings

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def configure_process() -> None:
    """Sets fast, quiet defaults. An environment variable that is already set wins."""
    if platform.machine() == "x86_64":  # On ARM, TensorFlow knows best which processors oneDNN suits.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on AMD, where it also pays.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
        for library in ("tensorflow", "absl", "huggingface_hub"):
            logging.getLogger(library).addFilter(lambda record: record.levelno >= logging.CRITICAL)
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        warnings.filterwarnings("ignore", category=FutureWarning, module="google")
        warnings.filterwarnings("ignore", module="tensorflow_hub|tensorflow_addons")
    _keep_freed_memory()


def _keep_freed_memory() -> None:
    """Stops glibc from returning each large tensor to the kernel, which makes the next one pay for its pages again."""
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
