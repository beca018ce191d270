# shellcheck shell=bash
# What the figure scripts share. Each is run as `SCRIPT [FOLDER]`, and leaves its PDF, SVG, CSV and
# caption in FOLDER, which is `figures` by default. What it measured is kept in FOLDER/runs, and if
# that is there already it only redraws, with no GPU. JOSTLE_BIN names the binaries' folder.
set -euo pipefail

figure=$(basename "$0" .sh)
if (($# > 1)) || [[ ${1:-} == -* ]]; then
  echo "usage: $figure.sh [FOLDER]" >&2
  exit 2
fi
out=$(realpath -m "${1:-figures}")
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
bin=${JOSTLE_BIN:-$root/bin}
[[ -n ${JOSTLE_BIN:-} || -x $bin/jostle ]] || make -C "$root" all >&2

# Ends whatever the script started, and removes whatever it had not finished.
clean_up() {
  trap '' INT TERM HUP
  jobs -pr | xargs -r kill || true
  wait
  rm -rf "$scratch"
}
mkdir -p "$out/runs"
scratch=$(mktemp -d "$out/.unfinished-XXXXXX")
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# stored NAME COMMAND...: unless runs/NAME exists, has COMMAND fill a new folder, which it is given
# as a last argument, and then moves that there.
stored() {
  run=$out/runs/$1
  # Scripts take turns, or each would measure the others too.
  exec 9<"$root/scripts/lib.sh"
  flock 9
  if [[ -e $run ]]; then
    echo "$figure: redrawing $run; remove it to measure again" >&2
    return
  fi
  echo "$figure: measuring" >&2
  "${@:2}" "$scratch/run" 9<&-
  mv -T "$scratch/run" "$run"
}

# Keeps one of the plots in $scratch/plots, under the script's name.
keep() {
  grep "^$1: " "$scratch/plots/captions.txt" >"$scratch/caption" || {
    echo "$figure: $run has nothing to draw for it; \`jostle report\` on that folder says why" >&2
    exit 1
  }
  sed "s/^$1: //" "$scratch/caption" >"$out/$figure.txt"
  for ending in pdf svg csv; do
    mv "$scratch/plots/$1.$ending" "$out/$figure.$ending"
  done
  echo "$out/$figure.pdf"
}

# A claim that does not hold is a finding, and still has its figure. Only a wait can be interrupted,
# so the run goes in the background.
run_experiment() {
  "$bin/jostle" run "$1" --out "$2" >/dev/null &
  wait $! || (($? == 3)) || {
    find "$2" -name '*.stderr' -exec cat {} + >&2
    exit 1
  }
}

# draw EXPERIMENT PLOT: one of the plots of a shipped experiment's report. Its caption gets the run's
# verdicts, and whatever casts doubt on them.
draw() {
  stored "$1" run_experiment "$1"
  "$bin/jostle" report "$run" --figures "$scratch/plots" >"$scratch/report"
  sed -En 's/^ *((Passed|FAILED|Warning|Skipped): )/\1/p' "$scratch/report" | tee "$scratch/notes" >&2
  keep "$2"
  cat "$scratch/notes" >>"$out/$figure.txt"
}
