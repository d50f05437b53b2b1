#!/bin/sh
# The whole path on the bundled, model-written tickets. Each command is shown before it runs.
set -eu
venv=${VENV:-.venv}
PATH="$(cd "$venv/bin" && pwd):$PATH"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

rm -rf runs/demo
show core-tf train --flagfile=experiments/demo.flags --train=data/tickets/tickets.csv --run_dir=runs/demo
show core-tf evaluate --run_dir=runs/demo
show core-tf export --run_dir=runs/demo --export_dir=runs/demo/export
show core-tf predict --run_dir=runs/demo --data=data/tickets/new.txt
show core-tf explain --run_dir=runs/demo --data=data/tickets/new.txt
printf '\nThe tickets are model-written, so these scores say nothing about real ones.\n'
printf 'Next: %s/bin/core-tf report --run_dir=runs/demo\n' "$venv"
