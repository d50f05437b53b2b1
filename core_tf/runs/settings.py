"""What decides a training run. The defaults are those of the paper's CORE, but for the length of training."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf.compute.options import ComputeOptions
from core_tf.data.splitting.options import PrepareOptions
from core_tf.errors import UserError
from core_tf.models import families
from core_tf.models.options import ModelOptions
from core_tf.options import Options, option
from core_tf.recipes import RecipeOptions


@dataclass(frozen=True)
class TrainingOptions(Options):
    """Training"""

    epochs: int | None = option(
        None, "Passes over the data; 3 unless --max_steps is given. It replaces a recipe's --min_steps.", at_least=1
    )
    min_steps: int = option(0, "Add epochs until there are this many steps, for small data.", at_least=0)
    max_epochs: int | None = option(None, "Beyond 110 steps, --min_steps adds no epoch past this one.", at_least=1)
    max_steps: int | None = option(None, "End after this many steps.", at_least=1)
    minutes: float | None = option(
        None, "Take no more steps than let the whole command end in about this time.", above=0
    )
    batch_size: int = option(32, "Rows in one update, over all devices.", at_least=1)
    length_buckets: bool = option(True, "Batch texts of like length, which wastes less on padding.")
    crop: int | None = option(
        None,
        "Train on this many word pieces of each text, its start and a random stretch; scoring reads it all.",
        at_least=1,
    )
    optimizer: str = option(
        "electra",
        "ELECTRA's has a falling rate; plain Adam a level one, and bias correction.",
        choices=("electra", "adam"),
    )
    learning_rate: float = option(5e-5, "The base rate, at its peak.", above=0)
    head_rate_factor: float = option(1.0, "The head's rate, as a multiple of the base rate.", above=0)
    layer_decay: float = option(0.8, "Each encoder layer's rate over that of the next.", above=0, at_most=1)
    warmup: float = option(0.1, "Share of the steps over which the rate rises.", at_least=0, at_most=1)
    weight_decay: float = option(0.01, "Decoupled weight decay.", at_least=0)
    clip_norm: float = option(1.0, "Largest global norm of the gradient.", above=0)
    independent_dropout: bool = option(
        False, "Draw each dropout mask anew, which is slower than taking random windows of one draw."
    )
    average_weights: bool = option(False, "Validate and keep a running average of the weights, not the latest.")
    validation_steps: int | None = option(
        None, "Steps between validations; else an epoch, or several if --min_steps adds many.", at_least=1
    )
    patience: int = option(0, "Stop after this many validations without a gain; 0 never does.", at_least=0)
    folds: int = option(
        3, "With few rows: the folds of the cross-validation that estimates the score; 0 skips it.", at_least=0
    )
    blend_words: bool = option(False, "At the end, mix in a linear model on word counts, as far as validation favours.")
    calibrate: bool = option(False, "At the end, make the scores true probabilities, as far as validation justifies.")
    fit_threshold: bool = option(False, "Store a threshold that the validation rows justify, instead of 0.5.")
    cautious: bool = option(
        True, "--fit_threshold follows the one-standard-error rule; with --nocautious it takes the best."
    )
    seed: int = option(0, "Fixes the held-out rows, the head, the order and dropout.", at_least=0, below=2**31)
    init_from: Path | None = option(None, "An earlier run to start from; labels are matched by name.")
    teacher: Path | None = option(None, "A run whose scores a smaller model, its student, is to learn.")
    student_layers: int | None = option(None, "The number of a student's convolutions.", at_least=1)
    student_width: int = option(128, "The width of a student's vectors.", at_least=1)
    made_up_texts: int = option(0, "The texts that are made for a student, by cutting and joining others.", at_least=0)
    checkpoint_steps: int | None = option(
        None, "Steps between checkpoints; else one every ten minutes. Each validation saves one.", at_least=1
    )
    keep_checkpoint: bool = option(
        True, "Keep the last checkpoint of a finished run, which only more epochs need; it is most of the run's size."
    )
    deterministic: bool = option(False, "Use repeatable kernels only, so that a resumed run is exact.")
    policy_epochs: int = option(2, "Seq2Set: epochs of policy gradient, after those of likelihood.", at_least=1)
    policy_rate: float = option(1e-5, "Seq2Set: the policy gradient's rate.", above=0)
    policy_clip_norm: float = option(8.0, "Seq2Set: the policy gradient's largest norm.", above=0)
    svm_c: tuple[str, ...] = option(("0.25", "1", "4"), "BR, CC and LP: the values of C that validation chooses from.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.teacher and self.student_layers is None:
            raise UserError("--teacher needs the shape of its student. Give --recipe=fast or --recipe=fastest.")
        if self.student_layers is not None and not self.teacher:
            raise UserError("A student learns from another run. Train that first, and name it with --teacher.")
        if self.folds == 1:
            raise UserError("--folds=1 would leave no row to train on. Give 2 or more, or 0 for no estimate.")
        if not self.svm_c or not all(re.fullmatch(r"\d*\.?\d+(e-?\d\d?)?", c) and float(c) for c in self.svm_c):
            raise UserError(f"--svm_c={','.join(self.svm_c)} must be numbers above 0, separated by commas.")


@dataclass(frozen=True)
class CaseOptions(Options):
    """When a recipe's overlays apply"""

    few_rows: int = option(0, "Up to this many rows are few. All train, and they are cross-validated.", at_least=0)
    many_labels: int | None = option(
        None, "With more labels, --model is bert_shortlist. If the rows are few, that takes over 10,000.", at_least=1
    )


# The flags of `train` that the estimator has too: all but those for files and their reading.
SHARED_OPTIONS = (RecipeOptions, CaseOptions, ModelOptions, TrainingOptions, ComputeOptions, PrepareOptions)


@dataclass(frozen=True)
class Settings:
    """All the flags of a run, in their groups."""

    model: ModelOptions = ModelOptions()
    training: TrainingOptions = TrainingOptions()
    compute: ComputeOptions = ComputeOptions()

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Settings:
        values = {**families.defaults(ModelOptions.from_values(values).model), **values}
        return cls(
            ModelOptions.from_values(values), TrainingOptions.from_values(values), ComputeOptions.from_values(values)
        )

    def values(self) -> dict[str, Any]:
        """Gives each flag's name and value, ready for JSON."""
        groups = dataclasses.asdict(self).values()
        return {
            name: str(value) if isinstance(value, Path) else value for group in groups for name, value in group.items()
        }
