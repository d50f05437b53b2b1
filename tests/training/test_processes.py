"""Real processes that are killed, signalled, starved, or run side by side."""

import json
import os
import resource
import signal
import socket
import sys

import numpy as np
import pytest

from core_tf.files import read_json
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder
from tests.support import SMALL, TICKETS, cli, finish, start, wait_until

# Two micro-batches a step, dropout and shuffling on, and more than one epoch.
TRAIN = ("train", f"--train={TICKETS}", *SMALL, "--micro_batch_tokens=256", "--max_steps=24", "--validation_steps=8")
EXACT = (*TRAIN, "--deterministic", "--checkpoint_steps=3", "--fit_threshold", "--crop=16", "--average_weights")
NO_DROPOUT = ("--dropout=0", "--encoder_dropout=0", "--attention_dropout=0")


def newest(run):
    return max((run / "checkpoints").glob("step-*"), default=None)


def step_of(run):
    return int(newest(run).stem[5:]) if newest(run) else 0


def test_a_run_that_is_killed_signalled_and_starved_ends_as_an_unbroken_one(tmp_path):
    unbroken, run = tmp_path / "unbroken", tmp_path / "broken"
    reference = start(*EXACT, f"--run_dir={unbroken}")

    process = start(*EXACT, f"--run_dir={run}")
    wait_until(lambda: step_of(run) >= 3, process)
    process.send_signal(signal.SIGSTOP)
    assert cli(*EXACT, f"--run_dir={run}").refused_with("Another process")
    process.kill()
    assert "was killed" in finish(process).err
    assert finish(reference).json["best"]

    for number in (signal.SIGTERM, signal.SIGINT):
        before = step_of(run)
        process = start(*EXACT, f"--run_dir={run}")
        wait_until(lambda before=before: step_of(run) > before, process)
        process.send_signal(number)
        result = finish(process)
        assert result.code == 128 + number and "Traceback" not in result.err and "Error" not in result.err
        assert f"Resuming from step {before} " in result.err and f"Saved at step {step_of(run)}." in result.err

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000))

    before = newest(run)
    assert finish(start(*EXACT, f"--run_dir={run}", preexec_fn=small_disk)).refused_with("free some space")
    assert newest(run) == before and not list(run.rglob("*.partial"))

    assert finish(start(*EXACT, f"--run_dir={run}")).code == 0
    for path, expected in ((newest(run), newest(unbroken)), (run / "best.safetensors", unbroken / "best.safetensors")):
        np.testing.assert_equal(tensors.read_values(path), tensors.read_values(expected))
        assert tensors.read_notes(path) == tensors.read_notes(expected)
    assert RunFolder(run).published() == RunFolder(unbroken).published()


def start_workers(*command):
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in range(2)]
    return [start(*command, env={"TF_CONFIG": json.dumps(config), "CUDA_VISIBLE_DEVICES": ""}) for config in configs]


def test_two_workers_resume_after_a_kill_and_match_one(tmp_path):
    run, alone = tmp_path / "run", tmp_path / "alone"
    command = (*TRAIN, *NO_DROPOUT, "--checkpoint_steps=3", "--batch_size=15", "--average_weights")
    chief, other = start_workers(*command, f"--run_dir={run}")
    try:
        wait_until(lambda: step_of(run) >= 3, chief)
    finally:
        other.kill()
        finish(other)
    assert finish(chief).refused_with("worker was lost")

    chief, other = workers = start_workers(*command, f"--run_dir={run}")
    results = [finish(worker) for worker in workers]
    assert "Resuming from step" in results[0].err and results[0].json["best"]
    assert (results[1].code, results[1].out) == (0, "")
    writers = [path.name.split(".")[-3] for path in (run / "tensorboard").iterdir()]
    assert str(chief.pid) in writers and str(other.pid) not in writers

    # Equal losses and moments mean that the same rows were seen, each once.
    assert cli(*command, f"--run_dir={alone}").code == 0
    for got, expected in zip(read_json(run / "history.json"), read_json(alone / "history.json")):
        assert got == pytest.approx(expected, rel=1e-3)
    values, expected = tensors.read_values(newest(run)), tensors.read_values(newest(alone))
    assert step_of(run) == 24
    assert max(np.abs(values[name] - expected[name]).max() for name in expected) < 1e-3


def test_a_broken_tf_config_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {}}')
    assert cli(*TRAIN, f"--run_dir={tmp_path}").refused_with("TF_CONFIG")


@pytest.mark.skipif(sys.platform != "linux", reason="Reads /proc.")
def test_running_out_of_memory_names_the_remedy(tmp_path):
    run = tmp_path / "run"
    huge = ("--attention=conv2d", "--max_length=512", "--batch_size=200", "--micro_batch_tokens=200000")
    process = start(*TRAIN, *huge, f"--run_dir={run}", env={"CUDA_VISIBLE_DEVICES": ""})
    wait_until((run / "tensorboard").exists, process)
    with open(f"/proc/{process.pid}/statm") as status:
        cap = int(status.read().split()[0]) * os.sysconf("SC_PAGE_SIZE") + 600_000_000
    resource.prlimit(process.pid, resource.RLIMIT_AS, (cap, cap))
    result = finish(process)  # Some kernels raise an error, and others crash.
    assert result.code != 0 and result.err.count("Error: ") == 1 and "Traceback" not in result.err
    assert "Out of memory" in result.err and "--micro_batch_tokens" in result.err
