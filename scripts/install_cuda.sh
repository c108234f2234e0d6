#!/usr/bin/env bash
# Puts nvcc, cuBLAS and cuDNN from NVIDIA's Python packages into a folder, by default build/cuda,
# and prints the folder to add to PATH:  export PATH="$(scripts/install_cuda.sh):$PATH"
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
folder=$(realpath --canonicalize-missing "${1:-$root/build/cuda}")
toolkit=$folder/nvidia/cu13
requirements=$root/requirements/cuda.txt

if ! cmp --silent "$requirements" "$folder/installed.txt"; then
  "$root/scripts/install_packages.sh" python3-venv >&2
  python3 -m venv "$folder/venv"
  "$folder/venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
    --upgrade --target "$folder" --requirement "$requirements" >&2
  # The packages lack the names under which nvcc, CMake and the linker look for their files.
  ln --symbolic --force --no-dereference lib "$toolkit/lib64"
  ln --symbolic --force --relative "$folder"/nvidia/cudnn/include/* "$toolkit/include"
  ln --symbolic --force --relative "$folder"/nvidia/cudnn/lib/* "$toolkit/lib"
  for library in "$toolkit"/lib/lib{cudart,cublas,cublasLt}.so.13; do
    ln --symbolic --force --relative "$library" "${library%.13}"
  done
  cp "$requirements" "$folder/installed.txt"
fi
echo "$toolkit/bin"
