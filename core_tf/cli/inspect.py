"""Shows how a file is understood, its labels, and what may trouble training."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf.cli.common import Values
from core_tf.cli.console import print_json
from core_tf.data.reading.options import ReadOptions
from core_tf.flags import Flags, chooses_model, layers_of, recipe_layers
from core_tf.models import MODELS
from core_tf.models.options import ModelOptions
from core_tf.options import REQUIRED, Options, option
from core_tf.recipes import RecipeOptions, recipe_for
from core_tf.terminal import one_line

_LABELS_SHOWN = 60


@dataclass(frozen=True)
class InspectFlags(Options):
    """File"""

    data: Path = option(REQUIRED, "A file of labelled texts.")
    json: bool = option(False, "Print one JSON object.")
    max_length: int = option(ModelOptions.max_length, "The length for the estimate of cut texts.", at_least=4)
    model: str = option(ModelOptions.model, "The model for that estimate.", choices=tuple(MODELS))


OPTIONS = (InspectFlags, RecipeOptions, ReadOptions)


def run(values: Values) -> None:
    from core_tf.data.inspection import inspect
    from core_tf.data.reading.plausibility import show_row
    from core_tf.data.reading.reader import read_file

    reading = read_file(values["data"], ReadOptions.from_values(values))
    if not chooses_model(values):  # As `train` would.
        recipe = recipe_for([row.text for row in reading.examples])
        values = Flags([*recipe_layers(recipe, OPTIONS), *layers_of(values)])
    flags = InspectFlags.from_values(values)
    facts = inspect(reading, flags.max_length, MODELS[flags.model].label_tokens)
    if flags.json:
        print_json(facts)
        return
    lines = [*_summary(facts, flags), f"First row    {show_row(reading.examples[0])}", ""]
    for line in lines + _counts(facts):
        print(one_line(line))


def _summary(facts: dict[str, Any], flags: InspectFlags) -> list[str]:
    from core_tf.data.inspection import RARE
    from core_tf.data.labels.label_set import listed

    similar = "; ".join(" ~ ".join(map(repr, group)) for group in facts["similar_labels"][:20])
    rare, dates = facts["rare_labels"], facts["dates"]
    dated = "{column}, from {first_row} to {last_row}; the latest rows will grade".format(**dates) if dates else "none"
    unjudged = [f"{label} on {count:,} rows" for label, count in facts["unjudged_counts"].items()]
    left_out = "".join(f"; {count:,} left out as {reason}" for reason, count in facts["left_out_rows"].items())
    return [
        f"Format       {facts['format']}",
        f"Rows         {facts['rows']:,}{left_out}",
        f"Id           {facts['id_column'] or 'the row number'}",
        f"Text         {', '.join(facts['text_columns'])}",
        f"Dates        {dated}",
        f"Labels from  {listed(facts['label_columns'])}: {facts['label_form']}",
        f"Labels       {len(facts['label_counts']):,}, and {facts['labels_per_row']:.2f} on a row",
        f"Rare         {f'{listed(rare)}: under {RARE} rows (see --min_label_count)' if rare else 'none'}",
        f"Nearly equal {f'{similar} (training joins mere spellings; see --label_map)' if similar else 'none'}",
        *_structure(facts["structure"]),
        *[f"Tree         {len(facts['parents']):,} labels have a parent"] * bool(facts["parents"]),
        *["One choice   every row has exactly one, and so will every answer"] * facts["has_one_choice"],
        *[f"HTML         {facts['html_texts']:,} texts, of which only the words are read"] * bool(facts["html_texts"]),
        f"Empty texts  {facts['empty_texts']:,}",
        f"Untagged     {facts['untagged_rows']:,}",
        f"Unjudged     {listed(unjudged) if unjudged else 'none'}",
        f"Duplicates   {facts['duplicate_rows']:,}, {facts['duplicates_with_other_labels']:,} with other labels",
        f"Length       a median of about {facts['estimated_median_pieces']} word pieces",
        f"Cut          about {facts['estimated_truncated_share']:.0%} of texts, at the {facts['room_for_text']} pieces "
        f"that --model={flags.model} --max_length={flags.max_length} leaves",
    ]


def _structure(found: dict[str, Any]) -> list[str]:
    """A line for each kind of structure that the labels seem to have."""
    from core_tf.data.labels.label_set import listed

    lines = [f"Prefix       {prefix!r} begins {listed(names)}" for prefix, names in found["prefixes"].items()][:5]
    if parents := [f"{child} with {parent}" for child, parent in found["parents"].items()]:
        lines.append(f"Always       {listed(parents, 5)}")
    for group in found["groups"][:5]:
        lines.append(f"Never meet   {listed(group['labels'])}{'; every row has one' * group['on_every_row']}")
    return (
        [*lines, "Structure    to hold the answers to it, give labels a parent or a group in --labels"] if lines else []
    )


def _counts(facts: dict[str, Any]) -> list[str]:
    """A line for each label. Its share is of the rows that judged it."""
    unjudged = facts["unjudged_counts"]
    counts = [*facts["label_counts"].items(), *((label, 0) for label in unjudged if label not in facts["label_counts"])]
    lines = []
    for label, count in counts[:_LABELS_SHOWN]:
        judged = facts["rows"] - unjudged.get(label, 0)
        note = f"  ({judged - count:,} no, {unjudged[label]:,} unjudged)" if label in unjudged else ""
        lines.append(f"{count:>9,} {count / max(judged, 1):>6.1%}  {label}{note}")
    more = len(counts) - _LABELS_SHOWN
    return lines + ([f"and {more:,} more labels; --json lists all"] if more > 0 else [])
