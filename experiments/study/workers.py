"""Runs jobs as processes, each on a GPU or a share of the CPU of its own."""

from __future__ import annotations

import logging
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from experiments.study.results import Job

log = logging.getLogger("core_tf.study")
Slot = Mapping[str, str]  # The environment that confines a process.
_ROOT = Path(__file__).parent.parent.parent


def visible_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout.splitlines()
    every = ",".join(str(index) for index in range(sum(line.startswith("GPU") for line in listed)))
    return [
        name for name in os.environ.get("CUDA_VISIBLE_DEVICES", every).split(",") if every and name not in ("", "-1")
    ]


def slots(gpus: Sequence[str], cpu_jobs: int) -> list[Slot]:
    if gpus:
        return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus]
    threads = str(max((os.cpu_count() or 1) // cpu_jobs, 1))
    names = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT")
    return [dict.fromkeys(names, threads) if cpu_jobs > 1 else {}] * cpu_jobs


def run_jobs(due: Callable[[], list[Job]], places: Sequence[Slot]) -> None:
    """Starts each job that is `due` once. One that ends may make others due; one that fails stops no other."""
    waiting, free, started = due(), list(places), set()
    running: dict[subprocess.Popen[bytes], tuple[Job, Slot]] = {}
    try:
        while waiting or running:
            while waiting and free:
                job, slot = waiting.pop(0), free.pop(0)
                running[_start(job, slot)] = job, slot
                started.add(job.folder)
            time.sleep(0.1)
            for process in [process for process in running if process.poll() is not None]:
                job, slot = running.pop(process)
                free.append(slot)
                waiting = [other for other in due() if other.folder not in started]
                if process.returncode:
                    last_line = _log_path(job).read_text(errors="replace").strip().rpartition("\n")[2]
                    log.warning("%s failed; see %s. %s", job.folder.name, _log_path(job), last_line)
                else:
                    log.info("Finished %s.", job.folder.name)
    finally:
        for process in running:
            process.terminate()  # It saves a checkpoint first.
        for process in running:
            process.wait()


def _start(job: Job, slot: Slot) -> subprocess.Popen[bytes]:
    job.runs_dir.mkdir(parents=True, exist_ok=True)
    log.info("Starting %s; its log is %s.", job.folder.name, _log_path(job))
    paths = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, **slot, "PYTHONPATH": paths, "TF_CONFIG": ""}
    with _log_path(job).open("ab") as output:
        command = [sys.executable, "-m", "experiments.study.job", *job.arguments()]
        return subprocess.Popen(command, stdout=output, stderr=output, env=environment)


def _log_path(job: Job) -> Path:
    return job.runs_dir / f"{job.folder.name}.log"
