"""The Python API: a scikit-learn estimator on the same code as the verbs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from core_tf import flags, limits
from core_tf.answers.decision import Prediction
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.restriction import Names
from core_tf.answers.scored import Scored
from core_tf.compute.options import ComputeOptions
from core_tf.data.examples import Example
from core_tf.data.reading import in_memory
from core_tf.data.reading.options import ReadOptions, Schema
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import prepare
from core_tf.errors import UserError
from core_tf.files import read_json, write_json, written_whole
from core_tf.inference.held_out import drift_of_run, score_own_rows, score_rows
from core_tf.inference.run_predictor import RunPredictor
from core_tf.models import families
from core_tf.options import Options, option
from core_tf.recipes import RECIPES
from core_tf.reporting.explanation_text import for_json
from core_tf.runs.copies import ScratchRun, copy_run
from core_tf.runs.folder import RunFolder
from core_tf.runs.objective import TuningRows
from core_tf.runs.settings import SHARED_OPTIONS
from core_tf.training.finish import tuning
from core_tf.training.pipeline import train
from core_tf.training.resolve.plan import earlier_labels
from core_tf.training.students.teacher import Teacher


@dataclass(frozen=True)
class _LabelOptions(Options):
    """The one reading flag that applies to Python values."""

    label_separator: str | None = option(None, "What separates the labels in a string of `y`.")


_OPTIONS = (*SHARED_OPTIONS, _LabelOptions)
_DEFAULTS = flags.Layer("default of the estimator", {"test_share": 0.0, "keep_checkpoint": False})
_COLUMNS_FILE = "estimator.json"


class CoreClassifier(ClassifierMixin, BaseEstimator):
    """Gives each text its labels: none, one or several.

    Each parameter is the `core-tf train` flag of that name. None leaves it to `options` (any other flags, by
    name), then to `recipe` (a name, or a flag file), then to the flag's default.

    `y` holds label names for each text, or is a 0/1 matrix, in which NaN marks a label that nobody judged for that
    text. It may also be a plain column of classes. `predict` answers in the same form.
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

    def fit(
        self, X: Iterable[Any], y: Any, validation: tuple[Iterable[Any], Any] | None = None, sample_weight: Any = None
    ) -> CoreClassifier:
        """Trains. Without `validation`, a pair like `X` and `y`, rows are held out unless they are few."""
        run, values = ScratchRun(), flags.Flags([_DEFAULTS, *self._flag_values().layers])
        _refuse_weights(sample_weight)
        X, y = (list(each) if hasattr(each, "__next__") else each for each in (X, y))
        reading = Schema(label_separator=values.get("label_separator"), text_columns=in_memory.text_columns(X))
        data = in_memory.training_data(X, y, validation, reading, values.get("untagged"))
        if values.get("teacher"):
            train(values, Teacher(values).prepare(data.train, data.val, reading, ReadOptions()), run)
        else:
            options, earlier = PrepareOptions.from_values(values), earlier_labels(values, run)
            train(values, prepare(data.train, data.val, options, reading, earlier), run)
        if data.columns:
            write_json(run.path / _COLUMNS_FILE, {"columns": data.columns})
        elif classes := in_memory.plain_classes(y, reading.label_separator):
            write_json(run.path / _COLUMNS_FILE, {"classes": classes})
        if hasattr(self, "tuning_"):
            del self.tuning_
        return self._open(run)

    def tune(
        self,
        X: Iterable[Any] | None = None,
        y: Any = None,
        *,
        objective: str | None = None,
        target_precision: float | None = None,
        per_label: bool | None = None,
        shrinkage: float | None = None,
        min_labels: int | None = None,
        windows: int | None = None,
        sure_accuracy: float | None = None,
    ) -> CoreClassifier:
        """Fits thresholds on `X` and `y`, or else on the validation rows, as `core-tf tune` does with those flags.

        `tuning_` then holds what that verb prints. A folder that was loaded stays as it is.
        """
        check_is_fitted(self)
        values = {
            "objective": objective,
            "target_precision": target_precision,
            "per_label": per_label,
            "shrinkage": shrinkage,
            "min_labels": min_labels,
            "sure_accuracy": sure_accuracy,
        }
        given = {name: value for name, value in values.items() if value is not None}
        ThresholdOptions.from_values(given)  # A value out of range stops here, before any scoring.
        if (X is None) != (y is None):
            raise UserError("Give both X and y, or neither to tune on the validation rows.")
        if windows is not None and not 1 <= windows <= limits.WINDOWS:
            raise UserError(f"windows={windows} is out of range: it must be from 1 to {limits.WINDOWS}.")
        run = self._own_run()
        predictor, rows = RunPredictor(run, self._compute, windows=windows), None
        if X is not None:
            scored = score_rows(predictor, self._examples(X, y), "X and y")
            rows = TuningRows.of(scored.examples, None, ReadOptions())
        else:
            scored = score_own_rows(predictor, prefer="val")
        self.tuning_ = tuning.tune(predictor, scored, given, rows)
        return self._open(run)

    def predict_proba(self, X: Iterable[Any]) -> np.ndarray:
        """Gives each label's probability, `[texts, classes_]`."""
        return self._in_class_order(self._predict(X)).scores

    def predict(
        self,
        X: Iterable[Any],
        top_k: int | None = None,
        *,
        only_labels: Names | None = None,
        without_labels: Names | None = None,
    ) -> Any:
        """Gives each text's labels, as a sorted list of names; or a 0/1 matrix or classes, as `fit` got.

        With `top_k` they are each text's best, and a list has them best first. `only_labels` and
        `without_labels` are lists of names that restrict this call.
        """
        prediction = self._predict(X, top_k, only_labels, without_labels)
        if self._answers_in_classes and not top_k:
            allowed = self._predictor.allowed(only_labels, without_labels)
            scores = self._in_class_order(
                prediction._replace(scores=prediction.scores + (0 if allowed is None else allowed[prediction.labels]))
            ).scores
            return self.classes_[scores.argmax(axis=1)]
        if self._answers_in_matrix:
            return self._in_class_order(prediction).predicted.astype(int)
        return prediction.names(self._predictor.labels, best_first=bool(top_k))

    def tag(
        self,
        X: Iterable[Any],
        top_k: int | None = None,
        *,
        only_labels: Names | None = None,
        without_labels: Names | None = None,
    ) -> list[dict[str, Any]]:
        """Gives each text's `labels`, best first, their `scores`, and `suggested` or `sure` if it was tuned so."""
        return self._predict(X, top_k, only_labels, without_labels).records(self._predictor.labels)

    def drift(self, X: Iterable[Any]) -> dict[str, Any]:
        """Compares texts with those on which the model was validated, and gives what `core-tf drift` prints."""
        check_is_fitted(self)
        return drift_of_run(self._predictor, (Example(*row) for row in enumerate(self._texts(X), 1)))

    def score(self, X: Iterable[Any], y: Any, sample_weight: Any = None) -> float:
        """Computes micro-F1 over the judged pairs. A label that training never saw counts as missed."""
        _refuse_weights(sample_weight)
        examples = self._examples(X, y)
        scored = Scored(examples, self._predictor.model, self._predict([row.text for row in examples]), "X and y")
        return scored.metrics()["micro_f1"]

    def explain(self, X: Iterable[Any]) -> list[dict[str, Any]]:
        """Gives the words behind each text's labels, as `core-tf explain --json` does."""
        check_is_fitted(self)
        rows = [for_json(row, *self._predictor.explain(text)) for row, text in enumerate(self._texts(X), 1)]
        self._predictor.warn_of_cut_texts()
        return rows

    def export(self, path: str | Path) -> Path:
        """Writes a SavedModel as the next numbered version in `path`, as `core-tf export` does, and returns it."""
        check_is_fitted(self)
        from core_tf.export.saved_model import export

        return export(self._own_run(), Path(path))

    def save(self, path: str | Path) -> None:
        """Writes a run folder, which every verb can use."""
        check_is_fitted(self)
        path, predictor = Path(path), self._predictor
        if path.is_file() or (path.exists() and any(path.iterdir())):
            raise UserError(f"{path} exists already. Save to a new folder.")
        with written_whole(path) as partial:
            copy_run(predictor.run, predictor.model, predictor.weights, RunFolder(partial), with_checkpoints=True)

    @classmethod
    def load(cls, path: str | Path) -> CoreClassifier:
        """Opens any run folder, from `save` or from `core-tf train`."""
        run = RunFolder.trained(Path(path).resolve())
        foreign, named = families.foreign_flags(run.settings.model.model), cls().get_params()
        settings = {name: value for name, value in run.settings.values().items() if name not in foreign}
        others = {name: value for name, value in settings.items() if name not in named}
        estimator = cls(**{name: settings[name] for name in named if name in settings}, options=others)._open(run)
        estimator._predictor.load()  # Now, while the folder is known to be there.
        return estimator

    def __getstate__(self) -> dict[str, Any]:
        """Puts the run's files in the network's place, so that a pickle stands alone."""
        state = dict(super().__getstate__())
        if state.pop("_predictor", None):
            state["_files"] = self._own_run().to_bytes()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in state.items() if name != "_files"})
        if "_files" in state:
            self._open(ScratchRun.from_bytes(state["_files"]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags

    def _flag_values(self) -> flags.Flags:
        """Resolves the parameters as the command line resolves its flags."""
        named = self.get_params()
        recipe, others = named.pop("recipe"), dict(named.pop("options") or {})
        if unknown := others.keys() - {field.name for group in _OPTIONS for field in dataclasses.fields(group)}:
            raise UserError(f"Unknown options {sorted(unknown)}. `core-tf train --helpfull` lists them.")
        given = {name: value for source in (others, named) for name, value in source.items() if value is not None}
        given.update(
            {name: ",".join(map(str, value)) for name, value in given.items() if isinstance(value, (list, tuple))}
        )
        is_name = isinstance(recipe, str) and (
            recipe in RECIPES or (recipe.isidentifier() and not Path(recipe).exists())
        )
        start = [f"--{'recipe' if is_name else 'flagfile'}={recipe}"] if recipe else []
        return flags.parse(start + [f"--{name}={value}" for name, value in given.items()], _OPTIONS)

    def _open(self, run: RunFolder) -> CoreClassifier:
        # Scores are float32 whatever training used, as the verbs' and the export's are.
        self._compute = ComputeOptions(micro_batch_tokens=run.settings.compute.micro_batch_tokens)
        self._predictor = RunPredictor(run, self._compute)
        self._predictor.warn_if_rule_does_not_fit()
        columns_file = run.path / _COLUMNS_FILE
        form = read_json(columns_file) if columns_file.exists() else {}
        self._answers_in_matrix, self._answers_in_classes = "columns" in form, "classes" in form
        self.classes_ = np.array(next(iter(form.values()), sorted(self._predictor.labels)))
        return self

    def _own_run(self) -> ScratchRun:
        """Gives a run that holds this model and that nobody else changes: a copy, if the model was loaded."""
        predictor = self._predictor
        if isinstance(predictor.run, ScratchRun):
            return predictor.run
        copy = ScratchRun()
        copy_run(predictor.run, predictor.model, predictor.weights, copy, with_checkpoints=False)
        return copy

    def _examples(self, X: Iterable[Any], y: Any) -> Sequence[Example]:
        """Reads labelled rows by the classes, the separator and the label map that `fit` had."""
        check_is_fitted(self)
        classes, reading = (
            in_memory.Classes(self.classes_.tolist(), self._answers_in_matrix),
            self._predictor.model.reading,
        )
        separator = None if "label_separator" in reading.guessed else reading.label_separator
        run = self._predictor.run
        return run.labels.applied_to(in_memory.examples(self._texts(X), y, classes, separator, run.untagged))

    def _texts(self, X: Iterable[Any]) -> list[str]:
        return in_memory.texts(X, self._predictor.model.reading)

    def _predict(
        self, X: Iterable[Any], top_k: int | None = None, only: Names | None = None, without: Names | None = None
    ) -> Prediction:
        check_is_fitted(self)
        prediction = self._predictor.predict(self._texts(X), top_k, self._predictor.allowed(only, without))
        self._predictor.warn_of_cut_texts()
        return prediction

    def _in_class_order(self, prediction: Prediction) -> Prediction:
        """Gives a column to each of `classes_`. One of the matrix that was dropped, or that no row had, stays zero."""
        places = {label: index for index, label in enumerate(self._predictor.labels)}
        renamed = self._predictor.run.manifest.label_map if self._answers_in_matrix or self._answers_in_classes else {}
        names = map(in_memory.class_name if self._answers_in_classes else str, self.classes_.tolist())
        columns = [places.get(renamed.get(name, name) or "", -1) for name in names]
        scores, predicted, *_ = prediction.for_all_labels(len(places))
        return Prediction(*(np.pad(values, [(0, 0), (0, 1)])[:, columns] for values in (scores, predicted)))


def _refuse_weights(sample_weight: Any) -> None:
    if sample_weight is not None and len(np.unique(sample_weight)) > 1:
        raise UserError("sample_weight is not supported, since every row counts once. Repeat rows, or leave it out.")
