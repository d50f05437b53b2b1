"""The Python API: a scikit-learn estimator on the same code as the verbs."""

from __future__ import annotations

import dataclasses
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from core_tf import flags
from core_tf.compute.options import ComputeOptions
from core_tf.data import in_memory
from core_tf.data.labels import label_matrix
from core_tf.data.options import PrepareOptions
from core_tf.data.prepare import prepare, relabel
from core_tf.errors import UserError
from core_tf.evaluation.metrics import micro_f1
from core_tf.files import read_json, write_json, written_whole
from core_tf.inference.predictor import Prediction, Predictor
from core_tf.models import families
from core_tf.models.options import ModelOptions
from core_tf.recipes import RECIPES, RecipeOptions
from core_tf.runs.folder import RunFolder
from core_tf.runs.settings import TrainingOptions
from core_tf.training.resume import check_start

_OPTIONS = (RecipeOptions, ModelOptions, TrainingOptions, ComputeOptions, PrepareOptions)
_COLUMNS_FILE = "estimator.json"


class CoreClassifier(BaseEstimator):
    """Tags texts with any number of labels each.

    Each parameter is the `core-tf train` flag of that name. None leaves it to `options` (any other flags, by
    name), then to `recipe` (a name, or a flag file), then to the flag's default.

    `y` is a list of label names for each text, or a 0/1 matrix; `predict` answers in the same form.
    The columns of `predict_proba` are `classes_`: the sorted names, or the matrix's own columns.
    """

    def __init__(
        self,
        *,
        recipe: str | Path | None = None,
        model: str | None = None,
        encoder: str | None = None,
        max_length: int | None = None,
        epochs: int | None = None,
        max_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.recipe = recipe
        self.model = model
        self.encoder = encoder
        self.max_length = max_length
        self.epochs = epochs
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.seed = seed
        self.options = options

    def fit(self, X: Iterable[str], y: Any, validation: tuple[Iterable[str], Any] | None = None) -> CoreClassifier:
        """Without `validation`, a pair like `X` and `y`, some rows are held out to choose the weights."""
        values = {"test_share": 0.0, "keep_checkpoint": False, **self._flag_values()}
        seed, columns = TrainingOptions.from_values(values).seed, in_memory.matrix_columns(y)
        val = in_memory.examples(*validation) if validation else None
        splits = prepare(in_memory.examples(X, y), val, PrepareOptions.from_values(values), seed)
        scratch = tempfile.TemporaryDirectory(prefix="core-tf-")  # Removed along with this object.
        run = RunFolder(Path(scratch.name))
        settings = check_start(run, splits, values)
        from core_tf.training.session import train

        train(splits, run, settings)
        if columns:
            write_json(run.path / _COLUMNS_FILE, {"columns": columns})
        self._scratch = scratch
        return self._open(run, settings.compute)

    def predict_proba(self, X: Iterable[str]) -> np.ndarray:
        return self._in_class_order(self._predict(X)[0])

    def predict(self, X: Iterable[str]) -> Any:
        predicted = self._in_class_order(self._decide(X))
        return predicted.astype(int) if self._answers_in_matrix else [self.classes_[row].tolist() for row in predicted]

    def score(self, X: Iterable[str], y: Any) -> float:
        """Micro-F1. A label that training never saw counts as missed."""
        check_is_fitted(self)
        examples = relabel(in_memory.examples(X, y), self._run.manifest.label_map)
        known = self._predictor.labels
        unseen = sorted({label for example in examples for label in example.labels} - set(known))
        predicted = np.pad(self._decide([example.text for example in examples]), [(0, 0), (0, len(unseen))])
        return micro_f1(label_matrix(examples, [*known, *unseen]), predicted)

    def save(self, path: str | Path) -> None:
        """Writes a run folder, which every verb can use."""
        check_is_fitted(self)
        path = Path(path)
        if path.is_file() or (path.exists() and any(path.iterdir())):
            raise UserError(f"{path} exists already. Save to a new folder.")
        with written_whole(path) as partial:
            shutil.copytree(self._run.path, partial)

    @classmethod
    def load(cls, path: str | Path) -> CoreClassifier:
        """Opens any run folder, from `save` or from `core-tf train`."""
        run = RunFolder.trained(Path(path))
        foreign, named = families.foreign_flags(run.settings.model.model), cls().get_params()
        settings = {name: value for name, value in run.settings.values().items() if name not in foreign}
        others = {name: value for name, value in settings.items() if name not in named}
        estimator = cls(**{name: settings[name] for name in named if name in settings}, options=others)
        return estimator._open(run, ComputeOptions())

    def _flag_values(self) -> dict[str, Any]:
        named = self.get_params()
        recipe, others = named.pop("recipe"), dict(named.pop("options") or {})
        if unknown := others.keys() - {field.name for group in _OPTIONS for field in dataclasses.fields(group)}:
            raise UserError(f"Unknown options {sorted(unknown)}. `core-tf train --help` lists them.")
        given = {name: value for source in (others, named) for name, value in source.items() if value is not None}
        given.update(
            {name: ",".join(map(str, value)) for name, value in given.items() if isinstance(value, (list, tuple))}
        )
        is_name = isinstance(recipe, str) and (
            recipe in RECIPES or (recipe.isidentifier() and not Path(recipe).exists())
        )
        start = [f"--{'recipe' if is_name else 'flagfile'}={recipe}"] if recipe else []
        return flags.parse(start + [f"--{name}={value}" for name, value in given.items()], _OPTIONS)

    def _open(self, run: RunFolder, options: ComputeOptions) -> CoreClassifier:
        self._run, self._predictor = run, Predictor(run, options)
        self._predictor.warn_if_rule_does_not_fit()
        columns_file = run.path / _COLUMNS_FILE
        self._answers_in_matrix = columns_file.exists()
        self.classes_ = np.array(
            read_json(columns_file)["columns"] if self._answers_in_matrix else sorted(run.manifest.labels)
        )
        return self

    def _predict(self, X: Iterable[str]) -> Prediction:
        check_is_fitted(self)
        prediction = self._predictor.predict(in_memory.texts(X))
        self._predictor.warn_of_cut_texts()
        return prediction

    def _decide(self, X: Iterable[str]) -> np.ndarray:
        return self._predict(X).predicted

    def _in_class_order(self, values: np.ndarray) -> np.ndarray:
        """A column of the matrix that no training row had stays zero."""
        places = {label: index for index, label in enumerate(self._predictor.labels)}
        padded = np.pad(values, [(0, 0), (0, 1)])
        return padded[:, [places.get(str(name), -1) for name in self.classes_]]
