"""Self-contained HTML pages. Everything that a template prints is escaped."""

from __future__ import annotations

import math
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps

from core_tf.reporting.explanation_text import shaded
from core_tf.terminal import printable


def axis_end(largest: float) -> float:
    """The least number from `largest` on whose quarters are round."""
    unit = 10.0 ** math.floor(math.log10(largest / 4)) if largest > 0 else 0.25
    return next(4 * step * unit for step in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10) if 4 * step * unit >= largest)


def compact_json(value: Any) -> str:
    """Writes JSON that may stand in a `<script>` element, whatever its strings hold."""
    return htmlsafe_json_dumps(value, separators=(",", ":"), ensure_ascii=False)


def render(template: str, **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("core_tf.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(shaded=shaded, axis_end=axis_end, compact_json=compact_json)
    return printable(environment.get_template(template).render(**context))
