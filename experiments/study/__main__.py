"""Runs systems on data sets with several seeds, and writes the paper's tables and figures. Run it again to resume."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from core_tf.cli import train
from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.data.options import ReadOptions
from core_tf.errors import UserError
from core_tf.options import Options, option
from core_tf.terminal import describe_duration
from experiments import paper
from experiments.datasets import find_dataset
from experiments.markdown import markdown_table
from experiments.study import figures, tables, workers
from experiments.study.attention import attention_on
from experiments.study.corpus import Corpus
from experiments.study.cost import estimate_seconds
from experiments.study.results import Job, load_result, most_frequent_labels
from experiments.study.systems import choose_systems


@dataclass(frozen=True)
class StudyFlags(Options):
    """Study (the flags after these go to each system that reads them)"""

    systems: tuple[str, ...] = option(
        (), "Names in experiments/systems and ablations, or flag files; all if not given."
    )
    datasets: tuple[str, ...] = option((), "aapd, rcv1 or both; aapd, and rcv1 too if --rcv1_dir is given.")
    seeds: int = option(3, "Runs of each system.", at_least=1)
    scale: Path | None = option(None, "A file that cuts the systems down, such as experiments/scales/cpu.ini.")
    data_dir: Path | None = option(None, "AAPD or a stand-in, instead of the download; or RCV1, if it runs alone.")
    rcv1_dir: Path | None = option(None, "Your copy of RCV1.")
    runs_dir: Path = option(Path("runs/paper"), "The folder for the runs, the tables and the figures.")
    cpu_jobs: int = option(1, "Without a GPU: runs at a time.", at_least=1)
    figure5_text: str = option("", "The text of Figure 5; the first test text if not given.")
    estimate_only: bool = option(False, "Print the cost, and stop.")

    def folders(self) -> dict[str, Path | None]:
        names = self.datasets or ("aapd", *["rcv1"] * bool(self.rcv1_dir))
        if unknown := set(names) - paper.DATASETS.keys():
            raise UserError(f"Unknown data set {', '.join(unknown)}. Choose from {', '.join(paper.DATASETS)}.")
        rcv1_dir = self.rcv1_dir or (None if "aapd" in names else self.data_dir)
        return {name: rcv1_dir if name == "rcv1" else self.data_dir for name in names}


OPTIONS = (StudyFlags, *train.RECIPE_OPTIONS)


def run(values: Values) -> None:
    flags = StudyFlags.from_values(values)
    studies = _plan(flags, values)
    # Seed by seed, so that a study that is cut short has every system.
    left = sorted((job for jobs in studies for job in jobs if not job.is_finished), key=lambda job: job.seed)
    gpus = workers.visible_gpus()
    _print_cost(left, sum(map(len, studies)), gpus)
    if flags.estimate_only:
        return
    failed = workers.run_jobs(left, workers.slots(gpus, flags.cpu_jobs))
    for jobs in studies:
        corpus, finished = jobs[0].corpus, [job for job in jobs if job.is_finished]
        _publish(corpus, finished, jobs[0].runs_dir / "results", flags.figure5_text or corpus.first_test_text)
    if failed:
        raise UserError(f"{len(failed)} runs failed, and the tables lack them. Mend the cause and run this again.")


def _plan(flags: StudyFlags, values: Values) -> list[list[Job]]:
    """Lists each data set's jobs."""
    overrides = {name: values[name] for name in values.keys() - {field.name for field in fields(StudyFlags)}}
    if {"model", "seed"} & overrides.keys():
        raise UserError("The study sets --model and --seed for each run. Give SYSTEMS= and SEEDS= instead.")
    studies = []
    for name, folder in flags.folders().items():
        systems = choose_systems(flags.systems, name, flags.scale, overrides)
        corpus = Corpus(find_dataset(name, folder), ReadOptions.from_values(values))
        runs_dir = flags.runs_dir / (f"{name}-stand-in" if corpus.dataset.departures else name)
        seeds = [range(min(flags.seeds, system.most_seeds or flags.seeds)) for system in systems]
        studies.append([Job(corpus, system, seed, runs_dir) for system, own in zip(systems, seeds) for seed in own])
    return studies


def _print_cost(left: Sequence[Job], planned: int, gpus: Sequence[str]) -> None:
    seconds: dict[tuple[str, str], list[float]] = {}
    for job in left:
        seconds.setdefault((job.corpus.dataset.title, job.system.title), []).append(estimate_seconds(job, bool(gpus)))
    print(f"{planned - len(left)} of {planned} runs are finished.", flush=True)
    if left:
        rows = [[*names, str(len(runs)), describe_duration(sum(runs))] for names, runs in seconds.items()]
        total = describe_duration(sum(map(sum, seconds.values())) / max(len(gpus), 1))
        print(markdown_table(["Data", "System", "Runs", "Rough cost"], rows))
        print(
            f"Estimated cost: {total} on {f'{len(gpus)} GPUs' if gpus else 'this CPU'}, give or take a factor of 3.",
            flush=True,
        )


def _publish(corpus: Corpus, finished: Sequence[Job], folder: Path, shown_text: str) -> None:
    results = [load_result(list(jobs)) for _, jobs in itertools.groupby(finished, lambda job: job.system)]
    named, systems = (
        {each.system.name: each for each in results},
        [each for each in results if not each.system.is_ablation],
    )
    results.insert(0, most_frequent_labels(corpus))
    for earlier in [path for name in ("ablation", "significance", "figure?") for path in folder.glob(f"{name}.*")]:
        earlier.unlink()  # This set of systems may not give it again.
    written = [tables.statistics_table(corpus), *tables.score_tables(corpus, results)]
    if any(result.system.is_ablation for result in results):
        written.append(tables.ablation_table(corpus, results))
    if core := named.get("core"):
        written.append(tables.significance_table(corpus, core, results))
    cores = (job for job in finished if job.system.name == job.system.values.get("model", "core") == "core")
    if first_core := next(cores, None):
        figures.draw_attention(*attention_on(shown_text, first_core.folder), folder / "figure5.png")
    if systems:
        written.append(tables.frequency_table(corpus, systems))
        figures.draw_label_groups(written[-1], folder / "figure3.png")
    if curves := [named[name] for name in ("bert", "bert_labseq", "core") if name in named]:
        figures.draw_convergence(curves, folder / "figure4.png")
    for table in written:
        table.write(folder)
        print(f"\n{table.markdown()}")
    print(f"The tables and figures are in {folder}.")


if __name__ == "__main__":
    run_script(sys.modules[__name__])
