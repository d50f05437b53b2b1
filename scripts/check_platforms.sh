#!/bin/sh
# Checks that the locked requirements resolve to wheels on the platforms that the tests do not run on.
set -eu

export MACOSX_DEPLOYMENT_TARGET=14.0
for platform in aarch64-apple-darwin aarch64-manylinux_2_28; do
    for python in ${*:-3.11 3.13}; do
        # promise and seqeval are pure Python, and have no wheels.
        # core-tf is named, or uv cannot tell that it too may be built.
        echo "core-tf[cuda,dev] @ ." | "${VENV:-.venv}/bin/uv" pip compile - --quiet \
            --python-platform "$platform" --python-version "$python" \
            --constraint requirements.lock --constraint requirements-current.lock \
            --only-binary :all: --no-binary promise,seqeval,core-tf >/dev/null
        echo "The requirements resolve for Python $python on $platform."
    done
done
