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
install -D "$tests" bundle/gpu-tests
# The benchmarks' executable holds the other programs too, and is whichever it is called as.
install -D "$benchmarks" bundle/bin/jostle
for program in bin/*; do
  [[ -e bundle/$program ]] || ln -s jostle "bundle/$program"
done
mkdir bundle/bin/examples
ln -s ../jostle bundle/bin/examples/harness
ln -s bin/jostle bundle/benchmarks
# This one times its own start, so it stays its own size.
install bin/measure_startup_oh bundle/bin/
install scripts/bundle/run.sh bundle/

kib=$(du -sk bundle | cut -f1)
echo "bundle/ holds $kib KiB. Copy it to the GPU machine, and run run.sh in it."
((kib < limit_mib * 1024)) || {
  echo "That is over the limit of $limit_mib MiB." >&2
  exit 1
}
