#!/bin/sh
# Resolves each stack's lock again, keeping the versions that still fit. Arguments go to uv: try --upgrade.
# Every line of a lock has a marker, so an installer can be given both and the interpreter chooses.
set -eu

lock() {
    file=$1 marker=$2
    shift 2
    echo ".[cuda,dev] ; python_version < '3.14' and sys_platform != 'win32' and ($marker)" |
        "${VENV:-.venv}/bin/uv" pip compile - --quiet --universal --python-version 3.9 --no-annotate \
            --no-emit-package core-tf --custom-compile-command 'make lock' --output-file "$file" "$@"
}

lock requirements.lock "python_version < '3.12' and platform_machine == 'x86_64'" "$@"
lock requirements-current.lock "python_version >= '3.12' or platform_machine != 'x86_64'" "$@"
