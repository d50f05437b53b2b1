"""Explains a package that is missing because core-tf was installed only to serve."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from core_tf.errors import UserError


@contextmanager
def explaining_missing_packages() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name == "pyarrow":
            raise UserError("Parquet needs a package that the light install lacks: pip install pyarrow") from error
        raise UserError(
            f"This needs the package {error.name}, which is not installed. The light install only runs "
            "`predict --model_dir` and `serve`: for the rest, install core-tf again without --no-deps."
        ) from error
