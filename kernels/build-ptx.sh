#!/usr/bin/env bash
# Compiles each kernel family to PTX in the folder given. Needs clang-19, and no CUDA toolkit.
set -euo pipefail
mkdir -p "${1:?usage: build-ptx.sh FOLDER}"
out=$(realpath "$1")
cd "$(dirname "$0")"
for source in *.cu; do
  clang-19 -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-path=/nonexistent \
    --cuda-gpu-arch=sm_60 --cuda-feature=+ptx63 -std=c++17 -O3 -Wall -Wextra -Werror \
    -S "$source" -o "$out/${source%.cu}.ptx"
done
