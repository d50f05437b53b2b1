"""What a user tuned the decision rule for, kept so that it can be fitted again for new weights."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core_tf.answers.options import ThresholdOptions
from core_tf.data.examples import Example
from core_tf.data.reading.options import ReadOptions
from core_tf.options import spelled


@dataclass(frozen=True)
class TuningRows:
    """Rows that `tune` was given in place of the validation rows. The run notes where they were, and keeps no copy."""

    count: int
    path: str | None = None  # None if they came from no file, or from one that was not noted.
    reading: ReadOptions = ReadOptions()
    sha256: str | None = None  # Of the texts alone, so that their labels may be corrected.

    @classmethod
    def of(cls, examples: Sequence[Example], path: Path | None, reading: ReadOptions) -> TuningRows:
        digest = hashlib.sha256(json.dumps(sorted(example.text for example in examples)).encode()).hexdigest()
        return cls(len(examples), str(path.resolve()) if path and path.is_file() else None, reading, digest)


@dataclass(frozen=True)
class TuningObjective:
    """The flags of one call of `tune`."""

    options: ThresholdOptions
    windows: int = 1
    rows: TuningRows | None = None  # None for the validation rows.

    def describe(self) -> str:
        """Spells the objective as flags."""
        defaults = {**dataclasses.asdict(ThresholdOptions()), "windows": 1}
        values = {**dataclasses.asdict(self.options), "windows": self.windows}
        return spelled(
            {name: value for name, value in values.items() if value != defaults[name]} or {"objective": "micro_f1"}
        )
