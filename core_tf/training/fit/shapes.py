"""Whether a run's steps are compiled, and for which shapes. A resumed run comes to the same choice."""

from __future__ import annotations

import itertools
import math

import numpy as np

from core_tf.compute.devices import Compute
from core_tf.inference.batches import Shapes
from core_tf.models.families import foreign_flags
from core_tf.models.network import Network
from core_tf.training.resolve.schedule import Schedule

# On an H100, compiling takes 3 to 5 seconds for each of the encoder's layers, and saves 6 to 8 ms a layer in each step.
_STEPS_THAT_REPAY_COMPILING = 600
# A rough guess at the tokens that a device could train on while one shape compiles.
_GPU_TOKENS_FOR_A_SHAPE, _CPU_TOKENS_FOR_A_SHAPE = 2_000_000, 100_000
_LENGTH_STEP = 8  # Tensor cores want multiples of it.
_SAMPLED_STEPS = 200


def compiles(steps: int, model: str, compute: Compute) -> bool:
    """Says whether a run of that many steps is compiled. `--xla` and `--noxla` decide, if one is given."""
    if compute.xla is not None:
        return compute.xla
    # To be repeatable on a GPU, XLA would add up the word table's gradient one token at a time.
    is_suited = bool(compute.gpus) and not compute.deterministic and "xla" not in foreign_flags(model)
    return is_suited and steps >= _STEPS_THAT_REPAY_COMPILING


def plan_shapes(schedule: Schedule, fits: int, network: Network, compute: Compute) -> Shapes:
    """Chooses the shapes of the micro-batches, for that many fits of about this schedule."""
    sequence = network.sequence
    lengths = np.full(len(schedule.lengths), sequence.max_length)
    if not sequence.fixed_length:
        rounded = -(-(np.maximum(schedule.lengths, 1) + sequence.overhead) // _LENGTH_STEP) * _LENGTH_STEP
        lengths = np.minimum(rounded, lengths)
    longest, own_rows = int(lengths.max()), math.ceil(schedule.batch_size / compute.replicas)
    # Parts of one height, since the last would otherwise be mostly filler.
    rows = math.ceil(own_rows / math.ceil(own_rows / max(compute.micro_batch_tokens // longest, 1)))

    steps = list(itertools.islice(schedule.batches(), _SAMPLED_STEPS))
    needed = np.concatenate([np.sort(lengths[step])[:: -rows * compute.replicas] for step in steps])
    repeats = fits * schedule.total_steps / len(steps)
    price = (_GPU_TOKENS_FOR_A_SHAPE if compute.gpus else _CPU_TOKENS_FOR_A_SHAPE) / (rows * repeats)
    # The last length is for rows that were not foreseen, such as a label's long description.
    return Shapes(rows, (*lengths_worth_a_shape(needed, longest, price), sequence.max_length))


def lengths_worth_a_shape(needed: np.ndarray, longest: int, price: float) -> list[int]:
    """Chooses lengths to pad the `needed` ones to: the `longest`, and each that saves more padding than its price."""

    def cost(lengths: list[int]) -> float:
        return np.array(lengths)[np.searchsorted(lengths, needed)].sum() + price * len(lengths)

    chosen = [longest]
    while cost(best := min((sorted([*chosen, int(each)]) for each in np.unique(needed)), key=cost)) < cost(chosen):
        chosen = best
    return chosen
