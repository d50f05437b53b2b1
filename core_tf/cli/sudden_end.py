"""Explains an end that the process does not live to explain: a kill, or a crash in native code."""

from __future__ import annotations

import faulthandler
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_RESUMES = "Training resumes from its last checkpoint."
_LESS_MEMORY = "lower --micro_batch_tokens, then run the command again."
_KILLED = f"Error: core-tf was killed. Out of memory is the usual cause: {_LESS_MEMORY} {_RESUMES}"
_CRASHED = (
    "Error: core-tf crashed in native code, which is a fault in it or in TensorFlow. Please report the lines above. "
    f"TF_ENABLE_ONEDNN_OPTS=0 may get round it. {_RESUMES}"
)
_CRASHED_UNDER_CAP = (
    f"Error: core-tf crashed under a cap on its memory (ulimit -v). Out of memory is a likely cause: {_LESS_MEMORY} "
    f"{_RESUMES}"
)
# A crash writes its stack to the pipe before the pipe closes. A kill writes nothing.
_WITNESS = """
message=$0
while IFS= read -r line; do printf '%s\\n' "$line" >&2; message=$1; done
printf '\\n%s\\n' "$message" >&2
"""


@contextmanager
def explaining_sudden_end() -> Iterator[None]:
    """Keeps a small second process waiting, which speaks if this one ends without leaving the block."""
    is_capped = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    command = ["/bin/sh", "-c", _WITNESS, _KILLED, _CRASHED_UNDER_CAP if is_capped else _CRASHED]
    was_enabled = faulthandler.is_enabled()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as witness:
        assert witness.stdin and sys.__stderr__
        faulthandler.enable(witness.stdin, all_threads=False)
        try:
            yield
        finally:
            faulthandler.disable()
            if was_enabled:
                faulthandler.enable(sys.__stderr__)
            witness.kill()
