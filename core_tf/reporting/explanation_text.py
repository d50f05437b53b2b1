"""Shows an explanation: as shaded runs of text, in the terminal, or as JSON."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from core_tf.inference.explanation import Explanation
from core_tf.terminal import one_line

_UNREAD_SHOWN = 300


class Run(NamedTuple):
    text: str
    strength: float = 0.0  # From -1 (most against) to 1 (most for).
    weight: float = 0.0
    is_unread: bool = False


def shaded(explanation: Explanation, weights: np.ndarray) -> list[Run]:
    strongest = float(np.abs(weights).max(initial=0)) or 1.0
    runs, done = [], 0
    for (start, end), weight in zip(explanation.spans, weights.tolist()):
        runs += [Run(explanation.text[done:start]), Run(explanation.text[start:end], weight / strongest, weight)]
        done = end
    rest = explanation.text[done:].rstrip()
    runs.append(Run(rest[:_UNREAD_SHOWN] + "…" * (len(rest) > _UNREAD_SHOWN), is_unread=True))
    return [run for run in runs if run.text]


def for_terminal(id: str | int, explanation: Explanation, chosen: bool, top_words: int, colour: bool) -> str:
    lines = [one_line(f"[{id}] {'' if colour else explanation.text[:2000]}")]
    for evidence in explanation.evidence:
        words = [f"{explanation.word(word)} {evidence.weights[word]:+.2f}" for word in evidence.top_words(top_words)]
        note = "" if chosen else " (the best label, but under its threshold)"
        note += f" (found by: {', '.join(evidence.found_by)})" if evidence.found_by else ""
        lines.append(one_line(f"  {evidence.label} {evidence.score:.2f}{note}: {', '.join(words)}"))
        if colour:
            lines.append("    " + "".join(map(_coloured, shaded(explanation, evidence.weights))))
    if explanation.attention is not None:
        most = np.argsort(-explanation.attention, kind="stable")[:top_words]
        words = [f"{explanation.word(word)} {explanation.attention[word]:.3f}" for word in most]
        lines.append(one_line(f"  (attention: {', '.join(words)})"))
    return "\n".join(lines) + "\n"


def for_json(id: str | int, explanation: Explanation, chosen: bool) -> dict[str, Any]:
    return {
        "id": id,
        "method": "exact" if explanation.is_exact else "occlusion",
        "words": [explanation.word(index) for index in range(len(explanation.spans))],
        "spans": explanation.spans,
        "labels": {
            evidence.label: {
                "predicted": chosen,
                "score": evidence.score,
                "logit": evidence.logit,
                "bias": evidence.bias,
                "unattributed": evidence.unattributed,
                "weights": evidence.weights.tolist(),
                **({} if evidence.found_by is None else {"found_by": list(evidence.found_by)}),
            }
            for evidence in explanation.evidence
        },
        "attention": None if explanation.attention is None else explanation.attention.tolist(),
    }


def _coloured(run: Run) -> str:
    text = one_line(run.text)
    if run.is_unread:
        return f"\x1b[2m{text}\x1b[0m"
    level = round(abs(run.strength) * 3)
    shades = (195, 153, 75) if run.strength > 0 else (230, 223, 215)  # Blue for, orange against.
    return f"\x1b[30;48;5;{shades[level - 1]}m{text}\x1b[0m" if level else text
