"""Brings a network to its trained weights, in the way that its head and its holdout call for."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from core_tf.compute.devices import Compute
from core_tf.data.labels.label_set import listed
from core_tf.data.labels.targets import Targets
from core_tf.data.labels.texts import LabelText, as_within_a_text, label_text_rows, label_words
from core_tf.errors import UserError
from core_tf.inference.scorer import NetworkScorer
from core_tf.models.heads.bert_peak import BertPeak
from core_tf.models.network import Network
from core_tf.models.shortlist.head import BertShortlist
from core_tf.runs.validation import OutOfFold, Validation
from core_tf.training.fit.budget import planned
from core_tf.training.fit.cross_validation import CrossValidation
from core_tf.training.fit.feed import Tokenized, tokenize
from core_tf.training.fit.label_start import LabelStart
from core_tf.training.fit.loop import Loop
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.names_alone import MOST_TEXTS, least_logits
from core_tf.training.fit.solving import solve
from core_tf.training.fit.start import repeatable, start_network
from core_tf.training.fit.transfer import EarlierRun
from core_tf.training.holdout import HeldOut, Holdout
from core_tf.training.publish import Selection, record_start
from core_tf.training.resolve.plan import Plan, words_to_train_on
from core_tf.training.resolve.resume import has_ended_without_checkpoint
from core_tf.training.resolve.schedule import Schedule
from core_tf.training.students.distilling import distil

log = logging.getLogger(__name__)
_NEVER = 10.0  # The logit that a label without words would need.


def fit(plan: Plan, holdout: Holdout, compute: Compute, monitor: Monitor) -> float:
    """Trains to the end, leaves the best weights in the run folder, and returns the seconds that a step took."""
    run, options = plan.run, plan.options
    if compute.is_chief and run.has_progress != plan.resumes:
        raise UserError(f"Another process has just trained in {run.path}. Run the command again.")
    if has_ended_without_checkpoint(plan, holdout):
        log.info("Training already finished.")
        if compute.is_chief:
            run.store_manifest(dataclasses.replace(run.manifest, settings=plan.stored_settings, sources=plan.sources))
        return 0.0
    if plan.resumes and not (run.has_checkpoint or plan.kind.is_solved):
        log.warning(
            "%s has no checkpoint, so training starts again; its model stays until a better one is found. To go on "
            "from its weights instead, give a new --run_dir and --init_from=%s.",
            *(run.path, run.path),
        )
    has_scores = run.held_out_file(OutOfFold.file_name(options)).exists()
    if run.has_checkpoint and not (isinstance(holdout, HeldOut) or has_scores):
        log.info("With no validation rows, another length of training starts from the beginning, its folds too.")
        run.trim_checkpoints(keep_newest=False)
    earlier = None
    if plan.start_from and not run.has_checkpoint:
        earlier = EarlierRun(plan.start_from, holdout.labels.label_map)
    with repeatable(options.seed, options.deterministic):
        if plan.teacher:
            return distil(plan, holdout, compute, monitor)
        network = start_network(plan, holdout, earlier, compute)
        if compute.is_chief:
            record_start(plan, holdout, network.encoder, earlier.model.objective if earlier else None)
        fitting = _Fitting(network, plan, holdout, earlier, compute, monitor)
        del earlier  # Its open file would count as memory in use.
        if isinstance(holdout, HeldOut):
            return fitting.with_validation(holdout)
        if holdout.train:
            return fitting.on_all_rows()
        return fitting.from_words_alone([row.text for row in plan.data.untagged])


def _say_what_a_gpu_adds(seen: int, rows: int, compute: Compute) -> None:
    log.info(
        "Within --max_steps the encoder learns from %s of the %s rows, which is what a processor affords. The words "
        "and the names learn from all. %s let it learn from every row, and read more of each text: give --epochs=3 "
        "--max_length=256.",
        *(f"{seen:,}", f"{rows:,}", "Your GPU can" if compute.gpus else "A GPU would"),
    )


class _Fitting:
    """The three ways of fitting a started network. Each returns the seconds that a step took."""

    def __init__(
        self,
        network: Network,
        plan: Plan,
        holdout: Holdout,
        earlier: EarlierRun | None,
        compute: Compute,
        monitor: Monitor,
    ) -> None:
        self._network, self._holdout, self._compute = network, holdout, compute
        self._run, self._options, self._is_solved = plan.run, plan.options, plan.kind.is_solved
        self._plan, self._has_checkpoint, self._monitor = plan, plan.run.has_checkpoint, monitor
        self._train = tokenize(holdout.train, network, "training")
        self._selection = Selection(plan.run, holdout.labels, plan.data.reading)
        self._words = label_words(network.labels, holdout.labels.descriptions)
        self._start = None
        if network.head.options.label_words and not self._has_checkpoint:
            self._start = LabelStart(network, self._words, self._train, earlier, compute)

    def with_validation(self, holdout: HeldOut) -> float:
        network, options = self._network, self._options
        train, val = self._start_own_fit(), tokenize(holdout.val, network, "validation")
        if self._is_solved:
            solve(network, train, val, self._selection, options, self._compute)
            return 0.0
        trainer, schedule = planned(self._plan, holdout, network, train, self._compute)
        if network.kind.shortlists and schedule.total_steps < schedule.steps_per_epoch:
            _say_what_a_gpu_adds(schedule.total_steps * options.batch_size, len(train.ids), self._compute)
        return Loop(trainer, train, schedule, val, self._selection, self._monitor).run()

    def on_all_rows(self) -> float:
        """Cross-validates, if the holdout has folds, and ends with all the rows."""
        folds = self._holdout.folds
        trainer, _ = planned(self._plan, self._holdout, self._network, self._train, self._compute)
        scores = CrossValidation(trainer, self._train, folds, self._selection, is_new=not self._has_checkpoint)
        if folds and not self._has_checkpoint:
            sizes = " and ".join(str(len(fold)) for fold in folds)
            log.info("To estimate the score, %s rows are left out at first. --folds=0 skips that.", sizes)
        if folds[1:] and not self._has_checkpoint:
            rows = len(self._rows(self._to_train_on(self._words)).ids)
            self._monitor.expect(Schedule([0] * rows, trainer.options, folds[-1]).steps_with_folds(len(folds)))
            scores.fit_all_but_last(self._start_fold, self._monitor)
        last = folds[-1] if folds and self._run.manifest.carries_on else ()
        train = self._start_own_fit(last)
        schedule = Schedule(train.lengths, trainer.options, last)
        return Loop(trainer, train, schedule, scores, self._selection, self._monitor).run()

    def from_words_alone(self, untagged: Sequence[str]) -> float:
        head = self._network.head
        assert isinstance(head, (BertPeak, BertShortlist))
        head.start_for_words_alone()
        self._start_own_fit()
        if isinstance(head, BertPeak):  # A shortlist's scores are a softmax, which needs no such rule.
            head.output_bias.assign(-self._least_logits(untagged))
        self._selection.offer(self._network.weights, Validation(epoch=0.0, min_labels=1))
        return 0.0

    def _least_logits(self, untagged: Sequence[str]) -> np.ndarray:
        network, scorer = self._network, NetworkScorer(self._network, self._compute)
        spelled = [label for label, own in enumerate(self._words.values()) if any(own)]
        words = [
            (place, text) for place, label in enumerate(spelled) for text in self._words[network.labels[label]] if text
        ]
        owners, texts = zip(*words[:: len(words) // MOST_TEXTS + 1])
        of_words, of_texts = (
            scorer.logits(network.tokenizer.encode(own, keep=network.encoded_tokens)[0])[:, spelled]
            for own in (as_within_a_text(texts), untagged[:: len(untagged) // MOST_TEXTS + 1])
        )
        least = np.full(len(network.labels), _NEVER, np.float32)
        least[spelled] = least_logits(of_words, np.array(owners), of_texts)
        return least

    def _start_own_fit(self, left_out: Sequence[int] = ()) -> Tokenized:
        """Starts the labels of the model itself, and gives its rows. A resumed run takes the words that it noted."""
        run = self._run
        if self._has_checkpoint:
            return self._rows(run.manifest.label_words)
        words = self._start_labels(left_out)
        if self._start:
            log.info("%d of the %d labels start from their words.", len(words), len(self._words))
            if unreliable := [label for label, own in self._words.items() if any(own) and label not in words]:
                log.info("The words of %s do not resemble their rows, so they are ignored.", listed(unreliable))
        words = self._to_train_on(words)
        if self._compute.is_chief:
            run.store_manifest(dataclasses.replace(run.manifest, label_words=words))
        return self._rows(words)

    def _start_fold(self, left_out: Sequence[int]) -> Tokenized:
        return self._rows(self._to_train_on(self._start_labels(left_out)))

    def _start_labels(self, left_out: Sequence[int] = ()) -> dict[str, LabelText]:
        """Starts labels from their words, if `--label_words` asks for that. Gives the words that are to be used."""
        return self._start.apply(left_out) if self._start else self._words

    def _to_train_on(self, words: dict[str, LabelText]) -> dict[str, LabelText]:
        return words_to_train_on(words, self._holdout.labels, self._network.head.options)

    def _rows(self, words: dict[str, LabelText]) -> Tokenized:
        if not words:
            return self._train
        own, added = self._train, tokenize(label_text_rows(words, self._holdout.labels), self._network)
        return Tokenized([*own.ids, *added.ids], Targets.stack([own.targets, added.targets]))
