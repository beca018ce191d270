#!/usr/bin/env bash
# Runs the bundle's GPU tests and benchmarks. They need the GPU to themselves, and change none of
# its settings.
#
#   run.sh                 both
#   run.sh test [NAME...]  the tests whose names hold one of these, or all
#   run.sh bench [NAME...] these benchmarks, or all
set -euo pipefail
here=$(dirname "$(realpath "$0")")
export JOSTLE_BIN=$here/bin

tests() { timeout --foreground 600 "$here/gpu-tests" --ignored --test-threads 1 --nocapture "$@"; }
benchmarks() { timeout --foreground 900 "$here/benchmarks" "$@"; }

"$JOSTLE_BIN/jostle" info --require-gpu
case ${1:-both} in
  test) tests "${@:2}" ;;
  bench) benchmarks "${@:2}" ;;
  both)
    "$JOSTLE_BIN/jostle" info
    tests
    benchmarks
    ;;
  *)
    echo "usage: run.sh [test|bench] [NAME...]" >&2
    exit 2
    ;;
esac
