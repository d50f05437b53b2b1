"""fastText and Model2Vec. This runs in their environment: `fit` trains and saves one, and `tag` times it.

As a student does, each gets the labels' names as rows, and the threshold that scores best on validation, with or
without a label for every text.
"""

from __future__ import annotations

import re
import resource
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.cli.process import configure_process
from experiments.bench.commands import answer_commands, read_job, seconds
from experiments.peer_rule import Rule, rules
from experiments.verbs import micro_f1

Rows = list[dict[str, Any]]
_RULES = rules((0.01, 0.02, *np.linspace(0.05, 0.95, 19)))
_WORDS = re.compile(r"\w+|[^\w\s]")
_FASTTEXT_BYTES = 16 * 2**30
_MODEL2VEC_RATES = (1e-3, 3e-3, 1e-2)


class FastText:
    def __init__(self, folder: Path, labels: list[str]) -> None:
        self._path = folder / "fasttext.bin"
        self._names = {f"__label__{index}": label for index, label in enumerate(labels)}

    def fit(self, train: Rows, val: Rows, job: dict[str, Any]) -> None:
        import fasttext

        marks = {label: mark for mark, label in self._names.items()}
        files = self._path.with_suffix(".train"), self._path.with_suffix(".val")
        for path, rows in zip(files, (train, val)):
            lines = (
                [*(marks[own] for own in row["labels"] if own in marks), self._spaced(row["text"])] for row in rows
            )
            path.write_text("".join(f"{' '.join(line)}\n" for line in lines))
        # Its search tries tables of up to 40 GB, and skips one only if the memory is refused.
        resource.setrlimit(resource.RLIMIT_AS, (_FASTTEXT_BYTES, _FASTTEXT_BYTES))
        fasttext.train_supervised(
            str(files[0]),
            loss="ova",
            autotuneValidationFile=str(files[1]),
            autotunePredictions=round(np.mean([len(row["labels"]) for row in val])),
            autotuneDuration=job["autotune_seconds"],
            thread=12,  # Each gives random starts to a tenth of the vectors, so fewer leave some unset.
            verbose=0,
        ).save_model(str(self._path))

    def load(self) -> None:
        import fasttext

        self._model = fasttext.load_model(str(self._path))

    def predict(self, texts: list[str], rule: Rule) -> list[list[str]]:
        lines = list(map(self._spaced, texts))
        given = self._model.predict(lines, k=-1, threshold=rule.threshold)[0]
        if rule.at_least_one:
            empty = [row for row, marks in enumerate(given) if not marks]
            for row, marks in zip(empty, self._model.predict([lines[row] for row in empty])[0]):
                given[row] = marks
        return [[self._names[mark] for mark in marks] for marks in given]

    @staticmethod
    def _spaced(text: str) -> str:
        return " ".join(_WORDS.findall(text.lower()))


class Model2Vec:
    def __init__(self, folder: Path, labels: list[str]) -> None:
        self._path, self._labels = str(folder / "model2vec"), set(labels)

    def fit(self, train: Rows, val: Rows, job: dict[str, Any]) -> None:
        from model2vec.distill import distill
        from model2vec.train import StaticModelForClassification

        (texts, labels), (val_texts, val_labels) = (
            ([row["text"] for row in rows], [sorted(self._labels.intersection(row["labels"])) for row in rows])
            for rows in (train, val)
        )
        vectors, best = distill(job["encoder"]), -1.0
        for rate in _MODEL2VEC_RATES:
            classifier = StaticModelForClassification.from_static_model(model=vectors)
            self._model = classifier.fit(texts, labels, rate, X_val=val_texts, y_val=val_labels).to_pipeline()
            if (score := _best_rule(self, val)[0]) > best:
                best = score
                self._model.save_pretrained(self._path)

    def load(self) -> None:
        from model2vec.inference import StaticModelPipeline

        self._model = StaticModelPipeline.from_pretrained(self._path)

    def predict(self, texts: list[str], rule: Rule) -> list[list[str]]:
        return [self._model.classes_[row].tolist() for row in rule.given(self._model.predict_proba(texts))]


def _best_rule(peer: FastText | Model2Vec, val: Rows) -> tuple[float, Rule]:
    texts = [row["text"] for row in val]
    return max((micro_f1(peer.predict(texts, rule), val), rule) for rule in _RULES)


def main() -> None:
    configure_process()
    job = read_job()
    labels = sorted({label for row in job["train"] for label in row["labels"]})
    peer: Any = {"fastText": FastText, "Model2Vec": Model2Vec}[job["side"]](Path(job["folder"]), labels)

    def fit() -> dict[str, Any]:
        names = [{"text": label.replace("_", " "), "labels": [label]} for label in labels]
        peer.fit(job["train"] + names, job["val"], job)
        peer.load()
        on_val, rule = _best_rule(peer, job["val"])
        on_test = micro_f1(peer.predict([row["text"] for row in job["test"]], rule), job["test"])
        return {"val_micro_f1": on_val, "test_micro_f1": on_test, "rule": rule}

    answer_commands(
        {
            "ready": lambda: peer.load() if "rule" in job else None,
            "fit": fit,
            "tag": lambda kind: seconds(lambda: peer.predict(job["texts"][kind], Rule(*job["rule"]))),
        }
    )


if __name__ == "__main__":
    main()
