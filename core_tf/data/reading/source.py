"""A file or standard input, as bytes or as lines of text."""

from __future__ import annotations

import codecs
import io
import itertools
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import webencodings

from core_tf import limits
from core_tf.errors import UserError
from core_tf.files import damage_as

_CHUNK_BYTES = 1 << 20
_PACKINGS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zip": "zip"}
_UNDECODED = re.compile("[\ud800-\udfff]")
_EXCEL = ", as in --encoding=cp1252 for Excel's plain CSV in Western Europe and the Americas"


class Source:
    def __init__(self, path: Path | None, encoding: str) -> None:
        if path and path.is_dir():
            raise UserError(f"{path} is a folder. Name a file in it.")
        if path and not path.exists():
            raise UserError(f"{path} does not exist. Check the path.")
        self.path = path
        self.encoding = encoding
        self.is_pipe = not (path and path.is_file())
        self._packing = _PACKINGS.get(path.suffix.lower(), "") if path else ""
        inner = Path(path.stem if self._packing else path.name) if path else Path()
        if path and self._packing == "zip":
            self._member = self._only_member(path)
            inner = Path(self._member)
        self.name, self.suffix = inner.name, inner.suffix.lower()
        self._peeked: list[str] = []
        if path and self._packing and not self.is_pipe:  # Unpacking is quick beside parsing, so refuse first.
            for unpacked in itertools.accumulate(map(len, self._chunks())):
                self.check_unpacked_size(unpacked, path.stat().st_size)

    def __str__(self) -> str:
        return str(self.path or "Standard input")

    def error(self, problem: str, place: str = "") -> UserError:
        return UserError(f"{self}{place and ', '}{place}: {problem}")

    def seekable(self) -> Path | io.BytesIO:
        return (
            self.path if self.path and not self.is_pipe and not self._packing else io.BytesIO(b"".join(self._chunks()))
        )

    def lines(self) -> Iterator[str]:
        """The lines, with their ends. A pipe can be read once, and gives each line as soon as it arrives."""
        return itertools.chain(self._peeked, self._pipe) if self.is_pipe else self._lines()

    def head(self, count: int) -> list[str]:
        """The first lines, without using them up."""
        if not self.is_pipe:
            return list(itertools.islice(self._lines(), count))
        self._peeked += itertools.islice(self._pipe, max(count - len(self._peeked), 0))
        return self._peeked[:count]

    def check_unpacked_size(self, unpacked: int, packed: int) -> None:
        if unpacked > min(max(packed * limits.UNPACKED_RATIO, limits.UNPACKED_FREELY), limits.UNPACKED_BYTES):
            raise self.error(
                f"it unpacks to more than the limit of {limits.UNPACKED_BYTES // 10**9} GB or "
                f"{limits.UNPACKED_RATIO} times its size. If it is real data, save it as plain CSV or JSON Lines."
            )

    @cached_property
    def _pipe(self) -> Iterator[str]:
        return self._lines()

    def _lines(self) -> Iterator[str]:
        longest = limits.JSON_DOCUMENT_CHARACTERS if self.suffix == ".json" else limits.LINE_CHARACTERS
        with self._opened() as file:
            # A byte-order mark wins, as in a browser. Bad bytes pass, so that their line can be named.
            given = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
            encoding = webencodings.decode(file.peek(3)[:3], given, "ignore")[1].name
            errors = "surrogatepass" if encoding.startswith("utf-16") else "surrogateescape"
            text, number = io.TextIOWrapper(file, encoding, errors, newline=""), 1
            try:
                for number, line in enumerate(iter(lambda: text.readline(longest + 1), ""), 1):
                    if len(line) > longest:
                        raise self.error(f"a line is over the limit of {longest:,} characters. Put one row on a line.")
                    if not line.isascii() and (bad := _UNDECODED.search(line)):
                        raise UnicodeError(f"the byte 0x{ord(bad[0]) % 256:02x}")
                    yield line.removeprefix("\ufeff") if number == 1 else line
            except UnicodeError as error:
                raise self.error(
                    f"it is not {encoding} text ({error}). Mend that line or, if the whole file has another encoding, "
                    f"name it{_EXCEL if encoding == self.encoding == 'utf-8' else ' with --encoding'}.",
                    f"line {number}",
                ) from error

    def _chunks(self) -> Iterator[bytes]:
        with self._opened() as file:
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        # Closing a buffer at exit would wait for a thread that still reads the pipe, so only the file is closed.
        with open(self.path or sys.stdin.fileno(), "rb", buffering=0, closefd=bool(self.path)) as raw:
            file = io.BufferedReader(raw)
            if not self._packing:
                yield file
                return
            is_zip = self._packing == "zip"
            with (
                self._damage_named(),
                zipfile.ZipFile(file).open(self._member)
                if is_zip
                else import_module(self._packing).open(file) as inner,
            ):
                yield inner

    def _only_member(self, path: Path) -> str:
        with self._damage_named(), zipfile.ZipFile(path) as archive:  # macOS adds hidden files of its own.
            members = [name for name in archive.namelist() if name[-1:] != "/" and Path(name).name[:1] != "."]
        if len(members) != 1:
            raise self.error(f"it holds {len(members)} files. Unpack it, and name one.")
        return members[0]

    def _damage_named(self) -> AbstractContextManager[None]:
        problem = f"it is not a whole {self._packing} file ({{}}). Copy or download it again."
        return damage_as(lambda error: self.error(problem.format(error)))
