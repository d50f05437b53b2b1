"""The classifiers. Each name is a module, in `heads/` or in `baselines/`, that defines a `HEAD` class.

They stand here so that `--help`, `inspect` and the check of the flags know them without importing TensorFlow.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class FirstStage(NamedTuple):
    """Declares that a model starts from another, which is trained first, as a run within the run."""

    model: str
    folder: str
    titles: tuple[str, str]  # Of the two stages, for the log.
    second_stage_flags: Mapping[str, str]  # Training flags, and the flags whose values the second stage gives them.


class Kind(NamedTuple):
    """What the flags need to know of a model."""

    family: str  # bert; word_level, a network on word vectors; or svm, on TF-IDF.
    flags: tuple[str, ...] = ()  # Those that it reads beyond its family's.
    defaults: Mapping[str, Any] = {}
    label_tokens: bool = False
    decodes: bool = False  # It has a rule of its own for choosing labels, in place of a threshold.
    without: tuple[str, ...] = ()  # Flags of its family that it cannot use.
    first_stage: FirstStage | None = None
    learns_label_sets: bool = False  # It learns a row's labels together, so it cannot leave out an unjudged one.
    shortlists: bool = False  # It scores only some labels for each text, so it suits any number of them.
    module: str = ""  # If it has a folder of its own.

    @property
    def is_pretrained(self) -> bool:
        """Whether its encoder comes from `--encoder`, and not from the words of the training texts."""
        return self.family == "bert"

    @property
    def has_word_vectors(self) -> bool:
        return self.family != "svm"

    @property
    def is_solved(self) -> bool:
        """Whether a solver finds its weights, with no gradient steps."""
        return self.family == "svm"


SHORTLIST_MODEL = "bert_shortlist"
SOURCES = ("encoder", "words", "names")  # Of a shortlist's candidates, in their order.
_RECURRENT = ("hidden_size", "beam_size", "max_labels")
_SGM = (*_RECURRENT, "recurrent_layers", "global_embedding")
_POLICY = {"epochs": "policy_epochs", "learning_rate": "policy_rate", "clip_norm": "policy_clip_norm"}
_LIKELIHOOD = FirstStage("sgm", "likelihood", ("SGM, by likelihood", "policy gradient"), _POLICY)

_HEADS = {
    "core": Kind("bert", ("attention", "window"), label_tokens=True),
    "core_peak": Kind("bert", label_tokens=True),
    "bert": Kind("bert"),
    "bert_mean": Kind("bert"),
    "bert_peak": Kind("bert"),
    # XLA needs fixed shapes, and a text's terms lead to any number of weights.
    SHORTLIST_MODEL: Kind("bert", without=("xla",), shortlists=True, module="shortlist.network"),
}
BASELINES = {
    "bert_onelab": Kind("bert", ("negative_share",), label_tokens=True),
    # XLA has no LSTM.
    "bert_labseq": Kind(
        "bert", ("hidden_size",), label_tokens=True, decodes=True, without=("xla",), learns_label_sets=True
    ),
    "leam_bert": Kind("bert", ("window", "label_descriptions")),
    "leam": Kind("word_level", ("window", "label_descriptions"), {"window": 55}),
    "lsan": Kind("word_level", ("label_descriptions",), {"dropout": 0.3}),
    "cnn": Kind("word_level", ("filters",)),
    "cnn_rnn": Kind("word_level", ("filters", *_RECURRENT), decodes=True, learns_label_sets=True),
    "sgm": Kind("word_level", _SGM, decodes=True, learns_label_sets=True),
    "seq2set": Kind(
        "word_level", (*_SGM, *_POLICY.values()), decodes=True, first_stage=_LIKELIHOOD, learns_label_sets=True
    ),
    "br": Kind("svm", decodes=True),
    "cc": Kind("svm", decodes=True, learns_label_sets=True),
    "lp": Kind("svm", decodes=True, learns_label_sets=True),
}
MODELS = {**_HEADS, **BASELINES}
