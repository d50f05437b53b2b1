"""Finds this process's devices, and makes the one distribution strategy that it uses for them."""

from __future__ import annotations

import functools
import json
import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple
from unittest import mock

import tensorflow as tf
from tensorflow.python.distribute.collective_all_reduce_strategy import CollectiveAllReduceExtended

from core_tf.errors import UserError

log = logging.getLogger(__name__)
_CPU_REPLICAS = "CORE_TF_CPU_REPLICAS"
_MOST_CPU_REPLICAS = 64


class Cluster(NamedTuple):
    """The workers of `TF_CONFIG`, as one of them sees it."""

    strategy: tf.distribute.Strategy
    is_chief: bool


def replica_devices() -> tuple[str, ...]:
    """Names the visible GPUs, or the logical CPUs that `CORE_TF_CPU_REPLICAS` puts in their place."""
    cpus = _split_cpu()
    kind, count = ("CPU", cpus) if cpus else ("GPU", len(tf.config.get_visible_devices("GPU")))
    return tuple(f"/device:{kind}:{index}" for index in range(count))


def local_strategy() -> tf.distribute.Strategy:
    """Gives the strategy for work on this machine alone."""
    devices = replica_devices()
    # A worker's collective ops are bound to its cluster, so it does the rest of its work on one device.
    if len(devices) < 2 or join_cluster.cache_info().currsize:
        return tf.distribute.get_strategy()
    return _mirrored(devices)


@functools.cache
def _mirrored(devices: tuple[str, ...]) -> tf.distribute.Strategy:
    """Makes the strategy once: a second one would number its collective ops as the first did, and clash."""
    return tf.distribute.MirroredStrategy(list(devices))


@functools.cache
def join_cluster() -> Cluster:
    """Waits for the other workers of `TF_CONFIG`. A process can join once."""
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
    with _taking_cpus(replica_devices()) if _split_cpu() else nullcontext():
        return Cluster(tf.distribute.MultiWorkerMirroredStrategy(), is_chief)


def _taking_cpus(devices: Sequence[str]) -> mock._patch:
    """Makes a worker's strategy use these logical CPUs. It finds every GPU itself, but has no argument for CPUs."""

    def own_devices(extended: object, resolver: object, worker: str) -> tuple[tuple[str, ...], str]:
        return tuple(worker + device for device in devices), "CPU"

    return mock.patch.object(CollectiveAllReduceExtended, "_initialize_local_devices", own_devices)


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
