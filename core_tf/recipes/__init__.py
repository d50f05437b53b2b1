"""The recipes that ship with the package: one flag file each."""

from pathlib import Path

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.flags"))}
