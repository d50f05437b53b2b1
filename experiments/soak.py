"""Kills a run at random moments, some of them during a save, and compares its end with an unbroken run's."""

from __future__ import annotations

import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.errors import UserError
from core_tf.files import PARTIAL_SUFFIX
from core_tf.options import Options, option
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder


@dataclass(frozen=True)
class SoakFlags(Options):
    """Soak"""

    train: Path = option(Path("data/tickets/tickets.csv"), "The training file.")
    kills: int = option(20, "How often to send SIGKILL.", at_least=1)
    seed: int = option(0, "Fixes the moments, as far as timing allows.")


OPTIONS = (SoakFlags,)
_STEPS_PER_KILL = 15
_RECIPE = (
    "--encoder=google/bert_uncased_L-2_H-128_A-2 --max_length=64 --batch_size=16 --micro_batch_tokens=256 "
    "--learning_rate=5e-4 --deterministic --checkpoint_steps=3 --validation_steps=10 --fit_threshold"
)


def run(values: Values) -> None:
    flags = SoakFlags.from_values(values)
    chance = random.Random(flags.seed)
    command = [sys.executable, "-m", "core_tf", "train", f"--train={flags.train}", *_RECIPE.split()]
    command.append(f"--max_steps={flags.kills * _STEPS_PER_KILL}")
    with tempfile.TemporaryDirectory() as scratch:
        broken, unbroken = RunFolder(Path(scratch) / "broken"), RunFolder(Path(scratch) / "unbroken")
        during_save = 0
        for kill in range(1, flags.kills + 1):
            _kill_once(command, broken, chance)
            during_save += bool(_saves_under_way(broken))
            print(f"Kill {kill}: the newest checkpoint is {_newest(broken).name or 'none yet'}.", flush=True)
        for folder in (broken, unbroken):
            subprocess.run([*command, f"--run_dir={folder.path}"], check=True, capture_output=True)
        differences = _differences(broken, unbroken)
    if differences:
        raise UserError(f"The killed run differs from the unbroken one in {', '.join(differences[:5])}.")
    print(f"{flags.kills} kills, {during_save} with a save half done: the run equals the unbroken one, bit for bit.")


def _kill_once(command: list[str], folder: RunFolder, chance: random.Random) -> None:
    before, leftovers = _newest(folder), _saves_under_way(folder)
    with subprocess.Popen([*command, f"--run_dir={folder.path}"], stderr=subprocess.DEVNULL) as process:

        def wait_for(condition: Callable[[], object]) -> None:
            while not condition():
                if process.poll() is not None:
                    raise UserError(f"The run ended with status {process.returncode} before it was killed.")
                time.sleep(0.001)

        moment = chance.choice(["starting", "stepping", "stepping", "saving", "saving"])
        if moment == "starting":
            time.sleep(chance.uniform(0, 15))
        else:
            wait_for(lambda: _newest(folder) != before)
            time.sleep(chance.uniform(0, 0.6))
        if moment == "saving":
            wait_for(lambda: _saves_under_way(folder) - leftovers)
            time.sleep(chance.uniform(0, 0.02))
        process.kill()


def _newest(folder: RunFolder) -> Path:
    return max(folder.checkpoints.glob("step-*"), default=Path())


def _saves_under_way(folder: RunFolder) -> set[Path]:
    return {path for place in (folder.path, folder.checkpoints) for path in place.glob(f".*{PARTIAL_SUFFIX}")}


def _differences(first: RunFolder, second: RunFolder) -> list[str]:
    names = [] if first.read_history() == second.read_history() else ["the history"]
    names += [] if first.published() == second.published() else ["the published rule"]
    for one, other in ((_newest(first), _newest(second)), (first.best_weights, second.best_weights)):
        values, expected = tensors.read_values(one), tensors.read_values(other)
        names += [f"{one.name}: {name}" for name in expected if not np.array_equal(values[name], expected[name])]
    return names


if __name__ == "__main__":
    run_script(sys.modules[__name__])
