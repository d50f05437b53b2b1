"""Resolves the flags, the recipe, an earlier run and the size of the data into one plan."""

from __future__ import annotations

import dataclasses
import logging
import math
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf import limits
from core_tf.data.examples import count_unjudged
from core_tf.data.labels.inheritance import with_absent_unjudged
from core_tf.data.labels.label_set import LabelSet, listed
from core_tf.data.labels.texts import LabelText
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import Dataset
from core_tf.errors import UserError
from core_tf.flags import FEW_ROWS, MANY_LABELS, REPLACES, RESUMED, USER, Flags, Layer, layers_of
from core_tf.models import MODELS, SHORTLIST_MODEL, Kind, families
from core_tf.models.options import ModelOptions
from core_tf.options import spelled
from core_tf.runs.folder import RunFolder
from core_tf.runs.settings import CaseOptions, Settings, TrainingOptions
from core_tf.runs.trained_rows import TrainedRows
from core_tf.training.resolve.default_recipe import with_default_recipe

log = logging.getLogger(__name__)
_CASE_DEFAULTS = (
    Layer("default", {"label_words": True}, MANY_LABELS),
    Layer("default", {"max_epochs": 16, "batch_size": 16, "freeze_word_table": True, "label_words": True}, FEW_ROWS),
)
_STARTED_FROM_WORDS = ("bert_peak", "core_peak", SHORTLIST_MODEL)
_CHOOSE_HELD_OUT = ("val_share", "test_share", "group_column")
_READ_THE_UNKNOWN = ("untagged", "unjudged", "as_written")
_STUDENT_MODELS = ("bert_peak", "bert_mean", SHORTLIST_MODEL)
_MOST_HELD_OUT_FOR_A_SHORTLIST = 3000  # Most of its labels have few rows, so they miss each one that is held out.


@dataclass(frozen=True)
class Plan:
    """What one call of `train` will do."""

    run: RunFolder
    data: Dataset
    settings: Settings
    sources: dict[str, str]  # Where each setting that is not a default came from.
    splitting: PrepareOptions
    resumes: bool  # The folder held progress when the plan was made.
    is_few: bool
    is_dated: bool  # The latest rows grade.
    must_hold_out: bool  # Even if the rows are few or dated.
    start_from: Path | None  # The run whose weights training starts from.
    seen: TrainedRows | None  # What the weights of `--init_from` or `--teacher` were trained on.
    teacher: RunFolder | None = None
    started: float = dataclasses.field(default_factory=time.monotonic)

    @property
    def kind(self) -> Kind:
        return MODELS[self.settings.model.model]

    @property
    def options(self) -> TrainingOptions:
        """The training options, as a second stage has them if the model is one."""
        options, stage = self.settings.training, self.kind.first_stage
        if self.teacher:  # Its made-up texts are cropped before the teacher scores them.
            return dataclasses.replace(options, crop=None)
        if not stage:
            return options
        own = {name: getattr(options, source) for name, source in stage.second_stage_flags.items()}
        return dataclasses.replace(options, min_steps=0, **own)

    @property
    def stored_settings(self) -> dict[str, Any]:
        """The settings, and the flags that chose the rows."""
        choices = {name: getattr(self.splitting, name) for name in (*_CHOOSE_HELD_OUT, *_READ_THE_UNKNOWN)}
        column = self.data.reading.date_column
        return self.settings.values() | choices | {"date_column": None if column == "none" else column}

    @property
    def seconds_left(self) -> float:
        """What is left of `--minutes`."""
        return 60 * (self.options.minutes or math.inf) - (time.monotonic() - self.started)

    def cut_to(self, **length: Any) -> Plan:
        """Takes the length that `--minutes` allows. A resumed run keeps it, however quick its machine is."""
        settings = dataclasses.replace(self.settings, training=dataclasses.replace(self.settings.training, **length))
        return dataclasses.replace(self, settings=settings, sources=self.sources | dict.fromkeys(length, RESUMED))

    @property
    def added_texts(self) -> int:
        """Counts the texts that a student trains on beside the tagged rows."""
        return len(self.data.untagged) + self.settings.training.made_up_texts if self.teacher else 0


def as_resumed(flags: Mapping[str, Any], run: RunFolder) -> Mapping[str, Any]:
    """Adds what a resumed run took blank cells and unused labels for, so that it reads the same rows again."""
    noted = {name: run.manifest.settings[name] for name in _READ_THE_UNKNOWN} if run.has_progress else {}
    return Flags([Layer(RESUMED, {name: value for name, value in noted.items() if value}), *layers_of(flags)])


def earlier_labels(flags: Mapping[str, Any], run: RunFolder) -> LabelSet:
    """Gives the labels of the `--init_from` run. A resumed run has noted them, since that run may be gone."""
    if not flags.get("init_from"):
        return LabelSet()
    if not run.has_progress:
        return RunFolder.trained(flags["init_from"]).labels
    return LabelSet(dict(run.labels.inherited), label_map=run.labels.label_map, structure=run.labels.structure)


def resolve(flags: Mapping[str, Any], data: Dataset, run: RunFolder) -> Plan:
    """Gives each setting its value and its source. `flags` are those that were given, as `flags.parse` has them."""
    run.check_is_ours()
    if flags.get("group_column") and flags.get("date_column", "none") != "none":
        raise UserError("--date_column and --group_column both decide what is held out. Give one.")
    flags = with_default_recipe(flags, data, run)
    resumes, init_from, given = run.has_progress, flags.get("init_from"), Flags(layers_of(flags))
    teacher = RunFolder.trained(flags["teacher"]) if flags.get("teacher") else None
    earlier = (run if resumes else RunFolder.trained(init_from)) if init_from else teacher
    model = flags.get("model", (earlier.settings if earlier else Settings()).model.model)
    can_be_few = MODELS[model].is_pretrained and not MODELS[model].decodes and (not resumes or run.manifest.is_few)
    is_few = len(data.rows) <= (CaseOptions.from_values(flags).few_rows if can_be_few else 0) and not teacher

    label_count, shortlist = len(data.labels.counts), []
    if _needs_shortlist(flags, label_count, is_few, run if resumes else earlier, resumes):
        model = SHORTLIST_MODEL
        shortlist = [Layer(given.sources["many_labels"], {"model": model}, MANY_LABELS)]
    kind = MODELS[model]
    layers = [
        Layer(f"default of --model={model}", families.defaults(model)),
        Layer("--teacher" if teacher else "--init_from", _inherited(earlier, flags) if earlier else {}),
        Layer("--labels", {"label_words": True} if data.labels.descriptions else {}),
        *_CASE_DEFAULTS,
        *given.layers,
        *shortlist,
        Layer(RESUMED, _kept(run, given) if resumes else {}),
    ]
    stacked = Flags(layers, [MANY_LABELS] * kind.shortlists + [FEW_ROWS] * is_few)
    chosen = _settings_among(stacked, given, model)
    for case, reason in ((MANY_LABELS, f"There are {label_count:,} labels"), (FEW_ROWS, "The rows are few")):
        if data.rows and (own := {name: value for name, value in chosen.items() if case in stacked.sources[name]}):
            log.info("%s, so training has %s.", reason, spelled(own))

    rows = with_absent_unjudged(data.rows, data.labels.absent)
    seen = earlier.trained_rows() if earlier else None
    # The last of these means several machines.
    cannot_cross_validate = kind.shortlists or kind.decodes or not kind.is_pretrained or bool(os.getenv("TF_CONFIG"))
    has_dates = 2 * sum(bool(row.date) for row in rows) > len(rows) and not (flags.get("group_column") or data.val)
    held_out_before = resumes and has_dates and "val" in run.manifest.data
    plan = Plan(
        run=run,
        data=dataclasses.replace(data, rows=rows),
        settings=Settings.from_values(chosen),
        sources={name: stacked.sources[name] for name in chosen},
        splitting=_splitting(flags, len(data.rows), kind),
        resumes=resumes,
        is_few=is_few,
        is_dated=has_dates,
        must_hold_out=cannot_cross_validate or held_out_before or any(map(flags.get, ("val_share", "test_share"))),
        start_from=init_from,
        seen=seen and (seen.behind() if earlier is run else TrainedRows.of([], seen)),
        teacher=teacher,
    )
    _check_is_trainable(plan, label_count)
    return plan


def _settings_among(stacked: Flags, given: Flags, model: str) -> dict[str, Any]:
    """Picks the settings that the model reads, and says which of the `given` flags it does not."""
    foreign, names = families.foreign_flags(model), Settings().values().keys()
    if ignored := [f"--{name}" for name in given if name in foreign]:
        log.warning("--model=%s does not use %s: ignored.", model, ", ".join(ignored))
    for source, values, case in given.layers:
        if case and (early := values.keys() - (names - {"model", "teacher", "init_from"})):
            raise UserError(f"--{min(early)} is needed before [{case}] can apply. Move it to the top of the {source}.")
    return {name: value for name, value in stacked.items() if name in names - foreign}


def _needs_shortlist(
    flags: Mapping[str, Any], label_count: int, is_few: bool, before: RunFolder | None, resumes: bool
) -> bool:
    """Says whether `--many_labels` changes the model. `before` is the run that is resumed, or that of `--init_from`."""
    if not (most := flags.get("many_labels")):
        return False
    had_shortlist = before is not None and MODELS[before.settings.model.model].shortlists
    if resumes or had_shortlist:
        return had_shortlist
    # Few rows gain more from cross-validation, and an earlier run with many labels has a head that is worth keeping.
    stays = is_few or (before is not None and len(before.manifest.labels) > most)
    return label_count > (max(most, limits.LABELS_ALL_SCORED) if stays else most)


def _splitting(flags: Mapping[str, Any], rows: int, kind: Kind) -> PrepareOptions:
    most = _MOST_HELD_OUT_FOR_A_SHORTLIST / rows if kind.shortlists and rows else 1.0
    shares = {name: min(getattr(PrepareOptions, name), most) for name in ("val_share", "test_share")}
    return PrepareOptions.from_values({**shares, **flags})


def words_to_train_on(words: Mapping[str, LabelText], labels: LabelSet, model: ModelOptions) -> dict[str, LabelText]:
    """Keeps the labels' words that become training rows: all with `--label_words`, else those of labels without rows.

    A shortlist never trains on all, since they may outnumber the texts. A label that only earlier rows taught is left
    as it is.
    """
    trains_on_all = model.label_words and not MODELS[model.model].shortlists
    wanted = {label for label, count in labels.counts.items() if trains_on_all or not count} - set(labels.absent)
    return {label: own for label, own in words.items() if label in wanted}


def _inherited(earlier: RunFolder, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the model settings of the teacher, or of the run of `--init_from`, which are the new run's defaults."""
    values, flag = dataclasses.asdict(earlier.settings.model), "--teacher" if flags.get("teacher") else "--init_from"
    model, manifest = values["model"], earlier.manifest
    if MODELS[model].family != MODELS[flags.get("model", model)].family:
        raise UserError(
            f"{earlier.path} holds --model={model}, which has no weights that --model={flags['model']} "
            f"could start from. Leave out one of {flag} and --model."
        )
    for name in ("encoder", "embedding_size", "vocabulary_size"):
        if name not in families.foreign_flags(model) and flags.get(name, values[name]) != values[name]:
            raise UserError(
                f"{earlier.path} was trained on --{name}={values[name]}, and {flag} cannot change "
                "the encoder. Leave out one of the two flags."
            )
    if manifest.sources.get("html") == RESUMED and not flags.get("teacher"):  # Nobody chose that.
        del values["html"]
    # A table that was frozen for few rows says nothing about these rows. `label_words` stays, as it shapes the head.
    if manifest.is_few and manifest.sources.get("freeze_word_table", RESUMED).endswith((FEW_ROWS, RESUMED)):
        del values["freeze_word_table"]
    return values


def _kept(run: RunFolder, given: Flags) -> dict[str, Any]:
    """Gives the settings that a resumed run keeps though its recipe has changed, unless the user changes them."""
    before = run.settings.values()
    own = [name for name in given.keys() & before.keys() if given.sources[name] == USER]
    replaced = [other for name in own if given[name] != before[name] for other in REPLACES.get(name, ())]
    kept = {name for name, source in run.manifest.sources.items() if source == RESUMED and name in before}
    return {name: before[name] for name in kept.difference(own, replaced)}


def _check_is_trainable(plan: Plan, label_count: int) -> None:
    """Refuses a model that could only give wrong answers from these rows."""
    model, data = plan.settings.model, plan.data
    if label_count > limits.LABELS_ALL_SCORED and not plan.kind.shortlists:
        raise UserError(
            f"--model={model.model} scores every label, so it takes up to {limits.LABELS_ALL_SCORED:,}, and the "
            f"data has {label_count:,}. Give --recipe=english or --recipe=multilingual, without --model. If the number "
            "surprises you, check how the file is read with `core-tf inspect`."
        )
    if plan.teacher and model.model not in _STUDENT_MODELS:
        raise UserError(f"A student cannot be --model={model.model}, only {', '.join(_STUDENT_MODELS)}.")
    if not (data.rows or plan.teacher) and (model.model not in _STARTED_FROM_WORDS or not model.label_words):
        raise UserError(
            "Without --train, the model is made from the labels' words, which needs --model=bert_peak and "
            "--label_words. Give --recipe=english or --recipe=multilingual."
        )
    if not data.rows and plan.start_from:
        raise UserError("--init_from needs rows to train on. Give --train too, or leave it out.")
    unjudged = count_unjudged([*data.rows, *data.val]).keys() & data.labels.counts.keys()
    if plan.kind.learns_label_sets and unjudged:
        raise UserError(
            f"--model={model.model} learns a row's labels together, so it cannot leave out those that are "
            f"unjudged: {listed(unjudged)}. Give another model, such as bert_peak or br, or rows that judge them."
        )
