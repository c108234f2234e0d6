#!/usr/bin/env bash
# Checks `pip install .` in a new Python environment.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
venv=$(mktemp --directory)
# It lies as deep as the other build folders, so that a compiler cache knows their commands again.
mkdir -p "$root/build"
build=$(mktemp --directory "$root/build/wheel.XXXXXX")
trap 'rm -rf "$venv" "$build"' EXIT

unset PYTHONPATH
python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$root" \
  --config-settings build-dir="$build" \
  --config-settings cmake.define.TIERCEL_BUILD_CUDA="${WITH_CUDA:-AUTO}"
rm -rf "$build"
"$root/scripts/check_installed.sh" "$venv"
