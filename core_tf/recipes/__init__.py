"""The recipes that ship with the package: one flag file each."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from core_tf.options import Options, option

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.flags"))}


@dataclass(frozen=True)
class RecipeOptions(Options):
    """Recipe"""

    recipe: str | None = option(None, "A set of flags to start from; any other flag wins.", choices=tuple(RECIPES))
