#!/usr/bin/env bash
# Packs bin/, the GPU tests and the benchmarks into bundle/, for a GPU machine that has no Rust.
set -euo pipefail
cd "$(dirname "$0")/../.."
readonly limit_mib=30

# Builds one target, such as `--test gpu`, and prints where cargo put it.
executable() {
  "${CARGO:-cargo}" build --locked --release --package jostle "$1" "$2" --message-format json-render-diagnostics |
    sed -n "s|.*\"executable\":\"\([^\"]*/$2-[0-9a-f]*\)\".*|\1|p"
}

tests=$(executable --test gpu)
benchmarks=$(executable --bench targets)
rm -rf bundle
install -D -t bundle/bin bin/*
install "$tests" bundle/gpu-tests
install "$benchmarks" bundle/benchmarks
install scripts/bundle/run.sh bundle/

kib=$(du -sk bundle | cut -f1)
echo "bundle/ holds $kib KiB. Copy it to the GPU machine, and run run.sh in it."
((kib < limit_mib * 1024)) || {
  echo "That is over the limit of $limit_mib MiB." >&2
  exit 1
}
