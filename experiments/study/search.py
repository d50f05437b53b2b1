"""The search for a network's learning rate. It is the same for every network, and reads validation scores only."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from core_tf.models import families
from core_tf.runs.settings import Settings
from experiments.study.corpus import Corpus
from experiments.study.results import Job
from experiments.study.systems import System

_FIRST_DOUBLINGS = (0, -1, 1)


@dataclass(frozen=True)
class Search:
    """One system's runs: its trials, with seed 0, and then its other seeds at the best trial's rate.

    The trials start from the recipe's rate, its half and its double. While the best is the lowest or the highest, they
    go on in that direction. All of this follows from the runs' folders, so a study that was cut short finds its place.
    """

    corpus: Corpus
    system: System
    seeds: int
    runs_dir: Path
    most_trials: int

    @property
    def has_choice(self) -> bool:
        model = Settings.from_values(self.system.values).model.model
        return self.most_trials > 1 and "learning_rate" not in families.foreign_flags(model)

    def trials(self) -> list[Job]:
        """Lists the trials that the scores so far call for, the recipe's own first."""
        first = _FIRST_DOUBLINGS[: self.most_trials if self.has_choice else 1]
        trials = {doublings: self._trial(doublings) for doublings in first}
        while self.has_choice and len(trials) < self.most_trials and all(job.is_over for job in trials.values()):
            best = max(trials, key=lambda doublings: trials[doublings].validation_score)
            if min(trials) < best < max(trials):
                break
            further = best - 1 if best == min(trials) else best + 1
            trials[further] = self._trial(further)
        return list(trials.values())

    def seed_runs(self) -> list[Job]:
        """Lists the runs that the tables show, the best trial first; none until the search has ended."""
        trials = self.trials()
        if not self.has_choice:
            return self._with_each_seed(trials[0])
        if not all(job.is_over for job in trials) or not any(job.is_finished for job in trials):
            return []
        return self._with_each_seed(max(trials, key=lambda job: job.validation_score))

    def due(self) -> list[Job]:
        """Lists the runs that can start now."""
        trials = [job for job in self.trials() if self.has_choice and not job.is_over]
        return trials or [job for job in self.seed_runs() if not job.is_finished]

    def expected(self) -> list[Job]:
        """Lists all the runs, for their cost. The recipe's rate stands in for one that is not yet chosen."""
        trials = self.trials()
        return [*trials, *(self.seed_runs() or self._with_each_seed(trials[0]))[1:]]

    def _trial(self, doublings: int) -> Job:
        own = Job(self.corpus, self.system, 0, self.runs_dir)
        if not doublings:
            return own
        values = {**self.system.values, "learning_rate": own.rate * 2**doublings}
        return dataclasses.replace(own, system=dataclasses.replace(self.system, values=values))

    def _with_each_seed(self, job: Job) -> list[Job]:
        return [dataclasses.replace(job, seed=seed) for seed in range(self.seeds)]
