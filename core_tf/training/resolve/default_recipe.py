"""The recipe of a command that names no recipe, flag file, model or encoder."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

from core_tf.data.splitting.prepare import Dataset
from core_tf.flags import USER, Flags, Layer, chooses_model, layers_of, recipe_layers
from core_tf.models.options import ModelOptions
from core_tf.recipes import RECIPES, recipe_for
from core_tf.runs.folder import RunFolder
from core_tf.runs.settings import SHARED_OPTIONS

log = logging.getLogger(__name__)


def with_default_recipe(flags: Mapping[str, Any], data: Dataset, run: RunFolder) -> Mapping[str, Any]:
    """Adds the recipe that the run or its `--init_from` had, and else the one for the texts' language."""
    if chooses_model(flags) or not (name := _recipe(flags, data, run)):
        return flags
    log.info("No --recipe: using %s.", name)
    recipe = recipe_layers(name, SHARED_OPTIONS)
    if flags.get("init_from"):  # The earlier run's model stays as it is.
        inherited = {field.name for field in dataclasses.fields(ModelOptions)}
        recipe = [
            Layer(source, {flag: value for flag, value in values.items() if case or flag not in inherited}, case)
            for source, values, case in recipe
        ]
    below, own = ([layer for layer in layers_of(flags) if (layer.source == USER) == is_own] for is_own in (False, True))
    return Flags([*below, *recipe, *own])


def _recipe(flags: Mapping[str, Any], data: Dataset, run: RunFolder) -> str | None:
    earlier = run if run.has_progress else RunFolder.trained(flags["init_from"]) if flags.get("init_from") else None
    if earlier:
        had = (name for name in RECIPES if f"recipe {name}" in earlier.manifest.sources.values())
        return None if earlier.settings.training.teacher else next(had, None)
    texts = [row.text for row in data.rows or data.untagged]
    words = [f"{label} {description}" for label, description in data.labels.descriptions.items()]
    return recipe_for(texts or words, are_prose=bool(texts))
