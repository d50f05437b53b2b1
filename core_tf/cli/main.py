"""`core-tf VERB`. A verb is a module with `OPTIONS` (its flags) and `run`, which imports the heavy parts."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from types import ModuleType

import core_tf
from core_tf import flags
from core_tf.cli import (
    console,
    drift,
    evaluate,
    explain,
    export,
    inspect,
    outputs,
    predict,
    report,
    review,
    serve,
    train,
    tune,
)
from core_tf.cli.process import configure_process, explaining_sudden_end, hide_native_logs
from core_tf.compute.options import ComputeOptions
from core_tf.errors import UserError

_VERB_MODULES = (inspect, train, evaluate, tune, predict, explain, report, review, export, serve, drift)
VERBS = {verb.__name__.rpartition(".")[2]: verb for verb in _VERB_MODULES}
_HELP = {"--help", "-h", "help"}


def main() -> None:
    configure_process()
    hide_native_logs()
    console.exit_cleanly(lambda: run(sys.argv[1:]))


def run_script(script: ModuleType) -> None:
    """Runs a module that is shaped like a verb as a program of its own."""
    configure_process()
    hide_native_logs()
    console.exit_cleanly(lambda: run_verb(f"python -m {getattr(script.__spec__, 'name', '')}", script, sys.argv[1:]))


def run(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] in _HELP:
        print(_usage())
    elif arguments[0] == "--version":
        print(f"core-tf {core_tf.__version__}")
    elif arguments[0] in VERBS:
        run_verb(f"core-tf {arguments[0]}", VERBS[arguments[0]], arguments[1:])
    else:
        raise UserError(f"Unknown verb {arguments[0]!r}. Choose one of {', '.join(VERBS)}.")


def run_verb(command: str, verb: ModuleType, arguments: Sequence[str]) -> None:
    if {"--help", "-h", "--helpfull"} & set(arguments):
        only = () if "--helpfull" in arguments else getattr(verb, "COMMON_FLAGS", ())
        print(f"Usage: {command} [--flagfile=FILE] [--name=value ...]\n\n{verb.__doc__}")
        print(
            flags.describe(verb.OPTIONS, only, getattr(verb, "FLAGS_APART", {}))
            + "\n\n--helpfull lists all the flags." * bool(only)
        )
    else:
        values = flags.parse(arguments, verb.OPTIONS)
        if verb in VERBS.values():
            outputs.check_output(values, arguments)
        with explaining_sudden_end() if ComputeOptions in verb.OPTIONS else nullcontext():
            verb.run(values)


def _usage() -> str:
    verbs = [f"  {name:<10}{(verb.__doc__ or '').splitlines()[0]}" for name, verb in VERBS.items()]
    return "\n".join(
        ["Usage: core-tf VERB [--name=value ...]", "", *verbs, "", "core-tf VERB --help lists a verb's flags."]
    )
