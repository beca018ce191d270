#!/usr/bin/env bash
# Bakita and Anderson, RTAS 2024, Fig. 6: three contexts take turns. This one drives the small binaries.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"

# They run long enough to overlap, however their start-ups differ.
log_together() {
  local loggers=()
  mkdir "$1"
  for name in first second third; do
    "$bin/preemption_logger" -1 -r --duration 1.5s >"$1/$name.log" &
    loggers+=($!)
  done
  for logger in "${loggers[@]}"; do
    wait "$logger"
  done
}

stored loggers log_together
"$bin/jostle" plot "$run"/{first,second,third}.log --window 20ms --figures "$scratch/plots"
keep intervals
