#!/usr/bin/env bash
# Compiles each kernel family to PTX in the folder given. Needs clang-19, and no CUDA toolkit.
set -euo pipefail
mkdir -p "${1:?usage: build-ptx.sh FOLDER}"
out=$(realpath "$1")
cd "$(dirname "$0")"
for source in *.cu; do
  # A family that needs a newer chip says so on a line such as `// Needs sm_75 and ptx65.`
  read -r chip ptx < <(sed -n 's|^// Needs \(sm_[0-9]*\) and \(ptx[0-9]*\)\.$|\1 \2|p' "$source") || true
  clang-19 -x cuda --cuda-device-only -nocudainc -nocudalib --cuda-path=/nonexistent \
    --cuda-gpu-arch="${chip:-sm_60}" --cuda-feature="+${ptx:-ptx63}" -std=c++17 -O3 -ffp-contract=off \
    -Wall -Wextra -Werror -S "$source" -o - |
    # Comments would be a third of what each binary embeds.
    sed '/^\s*\/\//d; /^\s*$/d' >"$out/${source%.cu}.ptx"
done
