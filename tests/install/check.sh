#!/usr/bin/env bash
# Installs the build in the folder $1, moves the copy, and builds examples against it in both ways.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
unset LD_LIBRARY_PATH

cmake --install "$1" --prefix "$scratch/first"
mv "$scratch/first" "$scratch/prefix"
cd "$here/../../examples/demo"
"$scratch/prefix/bin/tiercel" run model.onnx sample.png --labels labels.txt | grep 'Ankle boot'

cmake -S "$here" -B "$scratch/user" -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix"
cmake --build "$scratch/user"
"$scratch/user/classify" model.onnx sample.png | grep '^class 9,'

PKG_CONFIG_PATH=$(dirname "$(find "$scratch/prefix" -name tiercel.pc)")
export PKG_CONFIG_PATH
read -ra flags <<< "$(pkg-config --cflags --libs tiercel)"
"${CXX:-c++}" -std=c++20 ../binding.cc "${flags[@]}" -o "$scratch/binding"
LD_LIBRARY_PATH=$(pkg-config --variable libdir tiercel) "$scratch/binding" ../doubling.onnx |
  grep '^bound: 48'

for library in libonnxruntime.so libdlr.so; do
  ldd "$PKG_CONFIG_PATH/../tiercel/$library" > "$scratch/needs"
  if grep 'not found' "$scratch/needs"; then
    exit 1
  fi
done
