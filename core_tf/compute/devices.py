"""The devices that a process uses, and how work is cut up for them."""

from __future__ import annotations

import json
import logging
import os
import shutil
import subprocess
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import tensorflow as tf

from core_tf.compute.options import ComputeOptions
from core_tf.errors import UserError
from core_tf.nn.backend import keras

log = logging.getLogger(__name__)
T = TypeVar("T")
U = TypeVar("U")


class Compute:
    """All visible GPUs, else the CPU; with `across_machines`, those of every worker in `TF_CONFIG`."""

    def __init__(
        self, options: ComputeOptions, strategy: tf.distribute.Strategy | None = None, across_machines: bool = False
    ) -> None:
        self.has_workers = across_machines and bool(os.environ.get("TF_CONFIG"))
        self.is_chief = True
        self.strategy = strategy or (self._join_workers() if self.has_workers else _local_strategy())
        self.replicas: int = self.strategy.num_replicas_in_sync
        self.gpus = tf.config.get_visible_devices("GPU")
        self.xla = options.xla
        self.precision = self._choose_precision(options.precision)
        # 1024 tokens keep a CPU's products in its cache; 4096 of BERT-base's fit a 16 GB card.
        self.micro_batch_tokens = options.micro_batch_tokens or (4096 if self.gpus else 1024)
        # A second micro-batch fills the cores that one leaves idle between its small ops.
        self.concurrent_batches = 2 if self.replicas == 1 and not self.gpus else 1

    def describe(self) -> str:
        cards = [tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in self.gpus]
        replicas = f", {self.replicas} replicas" if self.replicas > 1 else ""
        return f"{', '.join(cards) or 'the CPU'}{replicas}, {self.precision}{', XLA' if self.xla else ''}"

    def warn_of_unused_cards(self) -> None:
        if self.gpus or not shutil.which("nvidia-smi"):
            return
        if "GPU" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout:
            log.warning(
                "%s\nTHIS MACHINE HAS AN NVIDIA CARD, BUT TENSORFLOW SEES NONE: TRAINING WILL USE THE CPU.\n"
                "Install the CUDA libraries (`make install`, or pip install 'tensorflow[and-cuda]==2.15.1'), and "
                "check the driver and CUDA_VISIBLE_DEVICES. TF_CPP_MIN_LOG_LEVEL=0 shows what is missing.\n%s",
                "!" * 90,
                "!" * 99,
            )

    @contextmanager
    def building(self) -> Iterator[None]:
        """Layers made in this block have the chosen precision, and a copy of their weights on each device."""
        before = keras.mixed_precision.global_policy()
        mixed = self.precision != "float32"
        keras.mixed_precision.set_global_policy(f"mixed_{self.precision}" if mixed else "float32")
        try:
            with self.strategy.scope():
                yield
        finally:
            keras.mixed_precision.set_global_policy(before)

    def on_own_rows(self, function: Callable[..., Any], rows: Any, *whole: Any) -> Any:
        """Calls `function` on each replica, with its equal part of the tensors in `rows`."""
        compiled = tf.function(function, jit_compile=True, autograph=False) if self.xla else function

        @tf.autograph.experimental.do_not_convert
        def replica(rows: Any, *whole: Any) -> Any:
            index = tf.distribute.get_replica_context().replica_id_in_sync_group
            return compiled(tf.nest.map_structure(lambda tensor: tensor[index :: self.replicas], rows), *whole)

        return self.strategy.run(replica, (rows, *whole))

    def gather_rows(self, parts: Any) -> tf.Tensor:
        """Undoes the division that `on_own_rows` made."""
        if self.strategy.experimental_local_results(parts)[0].dtype == tf.bool:  # Workers cannot exchange booleans.
            return self.gather_rows(self.strategy.run(tf.cast, (parts, tf.float32))) > 0
        joined = self.strategy.gather(parts, axis=0)
        return tf.gather(joined, _interleaving(tf.shape(joined)[0], self.replicas))

    def from_each_replica(self, value: int) -> list[int]:
        """Every worker must call this at the same point; all get the same answer."""
        if not self.has_workers:
            return [value]
        parts = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant([value], tf.int64))
        return self.strategy.gather(parts, axis=0).numpy().tolist()

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        """Results in order, from up to `concurrent_batches` calls at a time."""
        if self.concurrent_batches == 1:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(self.concurrent_batches) as pool:
            running: deque[Future[U]] = deque()
            for item in items:
                running.append(pool.submit(function, item))
                if len(running) > self.concurrent_batches:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    def _join_workers(self) -> tf.distribute.Strategy:
        try:
            config = json.loads(os.environ["TF_CONFIG"])
            cluster, task = config["cluster"], config["task"]
            cluster[task["type"]][task["index"]]
        except (LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"TF_CONFIG must hold a cluster and this process's task in it ({error!r}). "
                "Mend it, or unset it to train on this machine alone."
            ) from error
        self.is_chief = (task["type"], task["index"]) == ("chief" if "chief" in cluster else "worker", 0)
        log.info("Waiting for all the workers in TF_CONFIG.")
        return tf.distribute.MultiWorkerMirroredStrategy()

    def _choose_precision(self, asked: str) -> str:
        if asked == "float32":
            return asked
        fast = self._fast_precisions()
        if asked == "auto":
            return fast[0] if fast else "float32"
        if asked not in fast:
            log.warning("This hardware has no fast %s: expect it to be much slower than float32.", asked)
        return asked

    def _fast_precisions(self) -> list[str]:
        if not self.gpus:
            import cpuinfo

            return ["bfloat16"] if {"avx512_bf16", "amx_bf16"} & set(cpuinfo.get_cpu_info()["flags"]) else []
        details = map(tf.config.experimental.get_device_details, self.gpus)
        generation = min(detail.get("compute_capability", (0, 0))[0] for detail in details)
        return [name for name, since in (("bfloat16", 8), ("float16", 7)) if generation >= since]


def _local_strategy() -> tf.distribute.Strategy:
    if len(tf.config.get_visible_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def _interleaving(rows: tf.Tensor, replicas: int) -> tf.Tensor:
    return tf.reshape(tf.transpose(tf.reshape(tf.range(rows), [replicas, -1])), [-1])


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Turns the failures of a device, or of another worker, into messages with a remedy."""
    try:
        yield
    except (MemoryError, tf.errors.ResourceExhaustedError) as error:
        if "No space left" in str(error):
            raise UserError("The disk is full. Free some space, then run the command again.") from error
        raise UserError(
            "Out of memory. Lower --micro_batch_tokens (the results stay the same), then run the command "
            "again. Training resumes from its last checkpoint."
        ) from error
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.DeadlineExceededError) as error:
        raise UserError("Another worker was lost. Run the same command on every worker again to resume.") from error
