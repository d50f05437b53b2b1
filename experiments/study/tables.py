"""What each table holds."""

from __future__ import annotations

import operator
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from core_tf.evaluation.metrics import precision_recall_f1
from core_tf.evaluation.significance import paired_bootstrap
from core_tf.runs.validation import selection_score
from experiments import paper
from experiments.study.corpus import Corpus
from experiments.study.gains import label_gains
from experiments.study.results import Result
from experiments.study.search import Search
from experiments.study.table_files import Cell, Score, Table

_TABLE_2 = {
    "hamming_loss": "Hamming loss",
    "micro_precision": "Micro-P",
    "micro_recall": "Micro-R",
    "micro_f1": "Micro-F1",
}
_TABLE_3 = {"macro_precision": "Macro-P", "macro_recall": "Macro-R", "macro_f1": "Macro-F1"}
_TABLE_3 |= {"macro_auc": "Macro-AUC", "ranking_loss": "Ranking loss", "coverage": "Coverage"}
_BOTH_RULES = {"micro_f1": "Micro-F1", "macro_f1": "Macro-F1"}
_BOTH_RULES |= {"fitted_micro_f1": "Micro-F1, fitted", "fitted_macro_f1": "Macro-F1, fitted"}
_GROUPS = {"Over 60": (61, np.inf), "15 to 60": (15, 60), "Under 15": (0, 14)}
_SIGNIFICANT = 0.05


def statistics_table(corpus: Corpus) -> Table:
    theirs = paper.DATASETS[corpus.dataset.name]
    ours = (corpus.documents, corpus.label_count, corpus.words_a_document, corpus.labels_a_document)
    rows: list[list[Cell]] = [
        [title, *(Score(value, digits=digits) for value, digits in zip(values, (0, 0, 2, 2)))]
        for title, values in (
            (f"This study: {corpus.dataset.title}", ours),
            (f"The paper: {theirs.title}", theirs.statistics),
        )
    ]
    header = ["Data", "Documents", "Labels", "Words a document", "Labels a document"]
    return Table("table1", "Table 1. The data, over all three splits.", header, rows)


def score_tables(corpus: Corpus, results: Sequence[Result]) -> list[Table]:
    dataset, systems = corpus.dataset, [result for result in results if not result.system.is_ablation]
    caption = (
        f"Test scores on {dataset.title}, by each system's own rule or at 0.5: mean ± standard deviation over seeds. "
        f"The paper's figures on {paper.DATASETS[dataset.name].title} are in brackets"
    )
    is_scaled = dataset.departures or any(result.system.note or result.system.rows for result in systems)
    caption += "; the data or the sizes differ, so they are not comparable." if is_scaled else "."
    table_2 = [[*_described(each), *_scores(each, _TABLE_2, dataset.name)] for each in systems]
    table_3: list[list[Cell]] = [[each.system.title, *_scores(each, _TABLE_3, dataset.name)] for each in systems]
    uses = " LE marks label embeddings, and LC label correlations."
    return [
        Table("table2", f"Table 2. {caption}{uses}", ["System", "Uses", "Size", "Seeds", *_TABLE_2.values()], table_2),
        Table("table3", f"Table 3. {caption}", ["System", *_TABLE_3.values()], table_3),
    ]


def threshold_table(corpus: Corpus, results: Sequence[Result]) -> Table:
    rows: list[list[Cell]] = [[each.system.title, *_scores(each, _BOTH_RULES)] for each in results]
    caption = (
        f"Test scores on {corpus.dataset.title}: by each system's own rule or at 0.5, "
        "and at one threshold fitted on validation."
    )
    return Table("thresholds", caption, ["System", *_BOTH_RULES.values()], rows)


def search_table(searches: Sequence[Search]) -> Table:
    """Records every trial that has ended."""
    rows: list[list[Cell]] = []
    for search in searches:
        trials, chosen = sorted(search.trials(), key=lambda job: job.rate), search.seed_runs()[:1]
        for job in (job for job in trials if job.is_over):
            score, epochs, outcome = Score(None), "", "diverged"
            if job.is_finished:
                best, last = max(job.history, key=selection_score), job.history[-1]
                score, epochs = Score(best["val_micro_f1"]), f"{best['epoch']:.3g} of {last['epoch']:.3g}"
                outcome = "" if job not in chosen else "chosen" + ", at the edge" * (job in (trials[0], trials[-1]))
            rows.append([search.system.title, f"{job.rate:g}", score, epochs, outcome])
    caption = (
        "The search for each network's rate, with seed 0. A network whose best epoch is its last may gain from more, "
        "and one whose rate is at the edge from a wider search."
    )
    return Table("search", caption, ["System", "Rate", "Validation micro-F1", "Best epoch", "Outcome"], rows)


def ablation_table(corpus: Corpus, results: Sequence[Result]) -> Table:
    chosen = [each for each in results if each.system.is_ablation or each.system.name in ("bert", "core")]
    rows: list[list[Cell]] = [[each.system.title, *_scores(each, _BOTH_RULES)] for each in chosen]
    caption = f"Ablation on {corpus.dataset.title}: test scores at 0.5, and at one threshold fitted on validation."
    return Table("ablation", caption, ["System", *_BOTH_RULES.values()], rows)


def significance_table(corpus: Corpus, core: Result, results: Sequence[Result], fitted: bool = False) -> Table:
    answers = operator.attrgetter("fitted" if fitted else "predicted")
    others = [result for result in results if result is not core and answers(result) and answers(core)]
    differences = [paired_bootstrap(corpus.truth["test"], answers(core), answers(other)) for other in others]
    rows: list[list[Cell]] = []
    for other, difference, p in zip(others, differences, holm([difference.p for difference in differences])):
        verdict = (
            "no clear difference" if p >= _SIGNIFICANT else f"CORE is {'better' if difference.mean > 0 else 'worse'}"
        )
        rows.append([other.system.title, *map(Score, difference[:3]), Score(p), verdict])
    caption = (
        f"CORE's test micro-F1 less each system's{', at fitted thresholds' * fitted}, "
        "by a paired bootstrap over test rows and seeds. "
        f"The p-values have Holm's correction for {len(others)} comparisons; the 95% intervals do not."
    )
    header = ["System", "Difference", "From", "To", "p", f"At {_SIGNIFICANT}"]
    return Table("significance_fitted" if fitted else "significance", caption, header, rows)


def gains_table(corpus: Corpus, bert: Result, results: Sequence[Result]) -> Table:
    """Compares systems with BERT, which the paper's claims are measured from."""
    truth = corpus.truth["test"]
    groups = {"Macro-F1": np.ones(truth.shape[1], bool)}
    groups |= {f"Macro-F1, {name.lower()}": members for name, members in _frequency_groups(truth).items()}
    rows: list[list[Cell]] = []
    for result in results:
        gains = {"Micro-F1": paired_bootstrap(truth, result.predicted, bert.predicted)[:3]}
        if result.fitted and bert.fitted:
            gains["Micro-F1, fitted"] = paired_bootstrap(truth, result.fitted, bert.fitted)[:3]
        for metric, values in (gains | label_gains(truth, result.predicted, bert.predicted, groups)).items():
            digits = 4 if metric == "Hamming loss" else 3
            rows.append([result.system.title, metric, *(Score(value, digits=digits) for value in values)])
    caption = (
        "Each system's test score less BERT's, with a 95% interval from a paired bootstrap over test rows and seeds. "
        "The intervals have no correction for their number."
    )
    return Table("gains", caption, ["System", "Metric", "Difference", "From", "To"], rows)


def frequency_table(corpus: Corpus, results: Sequence[Result]) -> Table:
    """The figures behind Figure 3."""
    truth = corpus.truth["test"]
    groups = _frequency_groups(truth)
    rows: list[list[Cell]] = []
    for result in results:
        counts = [np.sum([truth & predicted, predicted, truth], axis=1) for predicted in result.predicted]
        f1 = np.array([precision_recall_f1(*own)[2] for own in counts])
        rows.append(
            [result.system.title, *(_summary(f1[:, members].mean(axis=1).tolist()) for members in groups.values())]
        )
    caption = "Test macro-F1 of three groups of labels, by their count in 1,000 test rows."
    return Table("figure3", caption, ["System", *groups], rows)


def _frequency_groups(truth: np.ndarray) -> dict[str, np.ndarray]:
    """Gives a mask of labels for each group that has any."""
    per_thousand = truth.sum(axis=0) * 1000 // len(truth)  # The paper's bounds are for 1,000 test rows.
    groups = {name: (low <= per_thousand) & (per_thousand <= high) for name, (low, high) in _GROUPS.items()}
    return {f"{name} ({members.sum()} labels)": members for name, members in groups.items() if members.any()}


def _described(result: Result) -> list[Cell]:
    system = result.system
    size = ", ".join(filter(None, [system.note, f"{system.rows:,} rows" if system.rows else ""]))
    return [system.title, system.marks, size, str(len(result.metrics))]


def _scores(result: Result, metrics: Mapping[str, str], dataset: str = "") -> list[Score]:
    theirs = paper.reported(dataset, result.system.title)
    return [
        _summary([run.get(name) for run in result.metrics])._replace(
            paper=theirs.get(name), digits=4 if name == "hamming_loss" else 3
        )
        for name in metrics
    ]


def _summary(values: Sequence[float | None]) -> Score:
    known = [value for value in values if value is not None]
    return Score(statistics.mean(known) if known else None, statistics.stdev(known) if len(known) > 1 else None)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrects p-values for the number of comparisons, by Holm's method."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1)[np.argsort(order)].tolist()
