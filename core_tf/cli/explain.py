"""Shows the words behind each predicted label, in the terminal, as HTML or as JSON."""

from __future__ import annotations

import itertools
import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli import common
from core_tf.compute.options import ComputeOptions
from core_tf.data.examples import Example
from core_tf.data.reading.options import ReadOptions
from core_tf.errors import UserError
from core_tf.files import text_output
from core_tf.options import Options, option
from core_tf.terminal import printable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExplainFlags(Options):
    """Input and output"""

    data: Path | None = option(None, "A file of texts; standard input if neither this nor --text is given.")
    text: str | None = option(None, "One text.")
    output: Path | None = option(None, "The file to write; a name that ends in .html gives a page.")
    json: bool = option(False, "Write JSON Lines, with every word's weight.")
    max_rows: int = option(100, "Explain only the first rows; 0 explains all.", at_least=0)
    top_words: int = option(5, "Words to list for each label.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data and self.text is not None:
            raise UserError("--data and --text both give the input. Give one.")


OPTIONS = (common.RunFlags, ExplainFlags, common.ThresholdFlags, common.RestrictionFlags, ReadOptions, ComputeOptions)


def run(values: common.Values) -> None:
    from core_tf.reporting.explanation_text import for_json, for_terminal
    from core_tf.reporting.pages import render

    flags, predictor = ExplainFlags.from_values(values), common.open_predictor(values)
    allowed = predictor.allowed(values.get("only_labels"), values.get("without_labels"))
    suffix = flags.output.suffix.lower() if flags.output else ""
    examples = (
        iter([Example(1, flags.text)])
        if flags.text is not None
        else common.unlabelled_rows(predictor.model.reading, values)[1]
    )
    with text_output(flags.output) as file:
        rows = (
            (row.id, *predictor.explain(row.text, allowed))
            for row in itertools.islice(examples, flags.max_rows or None)
        )
        if suffix in (".html", ".htm"):
            file.write(render("explanations.html", rows=rows))
        elif flags.json or suffix in (".json", ".jsonl"):
            for row in rows:
                print(printable(json.dumps(for_json(*row), ensure_ascii=False)), file=file, flush=True)
        else:
            colour = file.isatty() and not os.environ.get("NO_COLOR")
            for row in rows:
                print(for_terminal(*row, flags.top_words, colour), file=file, flush=True)
    predictor.warn_of_cut_texts()
    if next(examples, None):
        log.warning("Only the first %d rows are explained. --max_rows=0 explains all.", flags.max_rows)
    if flags.output:
        print(flags.output)
