#!/bin/sh
# Makes .venv with the locked packages, and with the CUDA libraries where there is an NVIDIA card.
# PYTHON names the interpreter; otherwise the first suitable one on PATH is used.
set -eu

suitable() {
    "$1" -c 'import sys; sys.exit(not (3, 9) <= sys.version_info[:2] <= (3, 11))' 2>/dev/null
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then set -- "$PYTHON"; else set -- python3.11 python3.10 python3.9 python3 python; fi
    for candidate; do
        if suitable "$candidate"; then echo "$candidate"; return; fi
    done
    cat >&2 <<END
Error: TensorFlow 2.15 needs Python 3.9, 3.10 or 3.11, and none of these is one: $*
Get one, for example with \`uv python install 3.11\` or \`conda create -n core-tf python=3.11\`,
then run make again with PYTHON=/path/to/python3.11.
END
    exit 1
}

if ! suitable .venv/bin/python || ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    python=$(find_python)
    "$python" -m venv --clear .venv || {
        echo "Error: $python cannot make a virtual environment. On Debian or Ubuntu, install python3-venv." >&2
        exit 1
    }
fi

extras=dev
if nvidia-smi -L 2>/dev/null | grep -q '^GPU'; then
    echo "Found an NVIDIA card: adding the CUDA libraries." >&2
    extras=dev,cuda
fi

echo "Installing into .venv." >&2
set -- install --quiet --constraint requirements.lock --editable ".[$extras]"
# uv is ten times faster, but only pip reads a mirror from pip.conf.
{ .venv/bin/python -m pip install --quiet uv && .venv/bin/uv pip "$@" --python .venv; } ||
    .venv/bin/python -m pip "$@" || {
    echo "Error: the packages did not install. Check the network and the messages above, then run make again." >&2
    exit 1
}

# Proves that the stack imports, and leaves its bytecode, without which each command starts slowly.
PYTHONDONTWRITEBYTECODE= .venv/bin/python -c '
from core_tf.cli.process import configure_process
configure_process()
import core_tf.encoders.hub, core_tf.training.session, huggingface_hub.hf_api, sklearn.metrics'
