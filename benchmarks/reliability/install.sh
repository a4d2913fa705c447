#!/usr/bin/env bash
# Installs the committed project from a wheel and from a git URL, on both stacks, and runs the demo outside the checkout.
# Arguments go to `pargan train`, for instance --steps 20.
set -euo pipefail
project=$(git rev-parse --show-toplevel)
temporary=$(mktemp -d)
trap 'rm -rf "$temporary"' EXIT
uv build --quiet --wheel --out-dir "$temporary" "$project"
cd "$temporary"
for python in 3.14 3.11; do
  for source in "$temporary"/*.whl "git+file://$project"; do
    rm -rf venv runs
    uv venv --quiet --python "$python" venv
    uv pip install --quiet --python venv "$source"
    SECONDS=0
    venv/bin/pargan train --task demo "$@"
    test -s runs/demo/sweep.png -a -s runs/demo/export/1/saved_model.pb
    echo "ok: Python $python, $source, $SECONDS s"
  done
done
