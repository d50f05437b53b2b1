"""The devices that a process uses, and how work is cut up for them."""

from __future__ import annotations

import functools
import json
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from core_tf.compute.failures import check_gpus, gpu_generations, last_line, unless_hung
from core_tf.compute.options import ComputeOptions
from core_tf.errors import UserError
from core_tf.nn.backend import keras

log = logging.getLogger(__name__)
T = TypeVar("T")
U = TypeVar("U")
_CPU_REPLICAS = "CORE_TF_CPU_REPLICAS"
_MOST_CPU_REPLICAS = 64
_CPU_TOKENS = 1024  # Its products stay in the cache.
_GPU_TOKENS = 16_384  # A whole batch of 32 rows of 512 tokens, and enough to fill any GPU.
_SAFE_GPU_TOKENS = 4096  # BERT-base's fit in 16 GB.
_SECONDS_FOR_A_PROBE, _SECONDS_FOR_A_STEP = 120, 1800


class Compute:
    """All the replicas of this machine; if it `trains` by gradients, those of every worker in `TF_CONFIG`.

    A replica is a GPU, or else the CPU. With `one_device` only the first is used, and there is no strategy.
    """

    def __init__(
        self, options: ComputeOptions, trains: bool = False, one_device: bool = False, deterministic: bool = False
    ) -> None:
        self.has_workers = trains and bool(os.environ.get("TF_CONFIG"))
        self.strategy, self.is_chief = _join_cluster() if self.has_workers else (_local_strategy(), True)
        if one_device:
            self.strategy = tf.distribute.get_strategy()
        self.replicas: int = self.strategy.num_replicas_in_sync
        self.gpus = tf.config.get_visible_devices("GPU")
        if self.gpus:
            check_gpus()
        if trains and self.replicas > 1 and not self.has_workers:
            self.strategy = _able_to_sum(self.strategy)
        self.xla, self.deterministic = options.xla, deterministic
        self.precision = self._choose_precision(options.precision)
        # Workers must cut alike, and so must a repeatable run and its resumption, whatever memory is free.
        self.may_shrink = not (options.micro_batch_tokens or self.has_workers or deterministic)
        on_gpu = _GPU_TOKENS if self.may_shrink else _SAFE_GPU_TOKENS
        self.micro_batch_tokens = options.micro_batch_tokens or (on_gpu if self.gpus else _CPU_TOKENS)
        # A second micro-batch fills the cores that one leaves idle between its small ops.
        self.concurrent_batches = 2 if self.replicas == 1 and not self.gpus else 1

    def describe(self, compiled: bool = False) -> str:
        names = [tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in self.gpus]
        replicas = f", {self.replicas} replicas" if self.replicas > 1 else ""
        return f"{', '.join(names) or 'the CPU'}{replicas}, {self.precision}{', XLA' if self.xla or compiled else ''}"

    @contextmanager
    def building(self) -> Iterator[None]:
        """Gives the layers made in the block the chosen precision, and a copy of their weights on each device."""
        before = keras.mixed_precision.global_policy()
        mixed = self.precision != "float32"
        keras.mixed_precision.set_global_policy(f"mixed_{self.precision}" if mixed else "float32")
        try:
            with self.strategy.scope():
                yield
        finally:
            keras.mixed_precision.set_global_policy(before)

    def on_own_rows(
        self, function: Callable[..., Any], rows: Any, *replicated_args: Any, compiled: bool = False
    ) -> Any:
        """Calls `function` on each replica, with every n-th row of the tensors in `rows` and all of the others."""
        function = with_xla(function, compiled)

        @tf.autograph.experimental.do_not_convert
        def replica(rows: Any, *replicated_args: Any) -> Any:
            index = tf.distribute.get_replica_context().replica_id_in_sync_group
            own_rows = tf.nest.map_structure(lambda tensor: tensor[index :: self.replicas], rows)
            return function(own_rows, *replicated_args)

        return self.strategy.run(replica, (rows, *replicated_args))

    def gather_rows(self, parts: Any) -> tf.Tensor:
        """Joins each replica's result of `on_own_rows` into one tensor, `[rows, ...]`, in the rows' first order."""
        local = self.strategy.experimental_local_results(parts)
        if self.replicas == 1:
            return local[0]
        if not self.has_workers:  # Plain copies: unlike a collective op, they cannot wait for each other.
            joined = tf.concat(local, axis=0)
        elif local[0].dtype == tf.bool:  # Workers cannot exchange booleans.
            return self.gather_rows(self.strategy.run(tf.cast, (parts, tf.float32))) > 0
        else:
            joined = self.strategy.gather(parts, axis=0)
        by_replica = tf.reshape(tf.range(tf.shape(joined)[0]), [self.replicas, -1])
        return tf.gather(joined, tf.reshape(tf.transpose(by_replica), [-1]))

    def from_each_replica(self, value: int) -> list[int]:
        """Exchanges a number among the workers. Each must call this at the same point; all get the same answer."""
        if not self.has_workers:
            return [value]
        parts = self.strategy.experimental_distribute_values_from_function(lambda _: tf.constant([value], tf.int64))
        return self.strategy.gather(parts, axis=0).numpy().tolist()

    def watched(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls a function that may wait for other replicas, and gives up if they hang."""
        if self.replicas == 1:
            return function(*arguments)
        return unless_hung(functools.partial(function, *arguments), _SECONDS_FOR_A_STEP)

    def map(self, function: Callable[[T], U], items: Iterable[T], one_at_a_time: bool = False) -> Iterator[U]:
        """Applies `function` to each item, in order, with up to `concurrent_batches` calls at a time."""
        if self.concurrent_batches == 1 or one_at_a_time:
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

            flags = cpuinfo.get_cpu_info().get("flags", [])  # Apple Silicon reports none.
            return ["bfloat16"] if {"avx512_bf16", "amx_bf16"} & set(flags) else []
        return [name for name, since in (("bfloat16", 8), ("float16", 7)) if min(gpu_generations()) >= since]


def with_xla(function: Callable[..., T], compiled: bool) -> Callable[..., T]:
    return tf.function(function, jit_compile=True, autograph=False) if compiled else function


@functools.cache
def _able_to_sum(strategy: tf.distribute.Strategy) -> tf.distribute.Strategy:
    """Tries an all-reduce, since NCCL can fail on GPUs that each work. If it does, plain copies take its place."""
    try:
        if unless_hung(lambda: _sum_of_ones(strategy), _SECONDS_FOR_A_PROBE) == {strategy.num_replicas_in_sync}:
            return strategy
        cause = "its sum is wrong"
    except tf.errors.OpError as error:
        cause = last_line(error)
    log.warning("NCCL fails on this machine (%s), so gradients are summed by plain copies, which is slower.", cause)
    return tf.distribute.MirroredStrategy(strategy.extended.worker_devices, tf.distribute.ReductionToOneDevice())


def _sum_of_ones(strategy: tf.distribute.Strategy) -> set[float]:
    """Gives the values that the replicas hold after an all-reduce of ones."""

    @tf.autograph.experimental.do_not_convert
    def replica() -> tf.Tensor:
        return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, tf.ones([256, 1024]))

    sums = tf.function(lambda: strategy.run(replica), autograph=False)()
    return set(np.unique(strategy.experimental_local_results(sums)).tolist())


def _local_strategy() -> tf.distribute.Strategy:
    """Gives the strategy for the visible GPUs, or the logical CPUs that `CORE_TF_CPU_REPLICAS` puts in their place."""
    cpus = _split_cpu()
    kind, count = ("CPU", cpus) if cpus else ("GPU", len(tf.config.get_visible_devices("GPU")))
    # A worker's collective ops are bound to its cluster, so it does the rest of its work on one device.
    if count < 2 or _join_cluster.cache_info().currsize:
        return tf.distribute.get_strategy()
    return _mirrored(kind, count)


@functools.cache
def _mirrored(kind: str, count: int) -> tf.distribute.Strategy:
    """Makes the strategy once: a second one would number its collective ops as the first did, and clash."""
    return tf.distribute.MirroredStrategy([f"/device:{kind}:{index}" for index in range(count)])


@functools.cache
def _join_cluster() -> tuple[tf.distribute.Strategy, bool]:
    """Waits for the other workers of `TF_CONFIG`, and says whether this is their chief. A process can join once."""
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        cluster, task = config["cluster"], config["task"]
        cluster[task["type"]][task["index"]]
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"TF_CONFIG must hold a cluster and this process's task in it ({error!r}). "
            "Mend it, or unset it to train on this machine alone."
        ) from error
    is_chief = (task["type"], task["index"]) == ("chief" if "chief" in cluster else "worker", 0)
    log.info("Waiting for all the workers in TF_CONFIG.")
    if cpus := _split_cpu():  # The strategy finds every GPU itself, but has no argument for CPUs.
        from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended

        CollectiveAllReduceExtended._initialize_local_devices = lambda _, resolver, worker: (
            tuple(f"{worker}/device:CPU:{index}" for index in range(cpus)),
            "CPU",
        )
    return tf.distribute.MultiWorkerMirroredStrategy(), is_chief


def _split_cpu() -> int:
    """Divides the CPU as `CORE_TF_CPU_REPLICAS` asks, hides any GPU, and returns the count; 0 if it is not set."""
    asked = os.environ.get(_CPU_REPLICAS, "")
    if not asked:
        return 0
    if not asked.isdecimal() or not 1 <= (count := int(asked)) <= _MOST_CPU_REPLICAS:
        raise UserError(f"{_CPU_REPLICAS}={asked} must be a number from 1 to {_MOST_CPU_REPLICAS}. Mend or unset it.")
    cpu = tf.config.list_physical_devices("CPU")[0]
    try:
        tf.config.set_visible_devices([], "GPU")
        if count > len(tf.config.get_logical_device_configuration(cpu) or [cpu]):
            tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * count)
    except RuntimeError as error:
        raise UserError(
            f"{_CPU_REPLICAS} came too late: TensorFlow has fixed its devices already. Let core-tf run first in this "
            "process, or unset it."
        ) from error
    return count
