#!/usr/bin/env bash
# Runs a sweep as a Slurm job array, a shard to each element:
#
#   sbatch --array=0-7 scripts/slurm/sweep.sh EXPERIMENT FOLDER [OPTION...]
#   jostle merge FOLDER/shard-* --out MERGED
#
# Options go to `jostle run`. Each element has a node to itself, since any other job there would be an
# unrecorded contender. An element that runs again on the same GPU goes on from where it stopped.
# If you submit only some, set SHARDS to how many there are. JOSTLE names the program.
#
#SBATCH --job-name=jostle
#SBATCH --nodes=1
#SBATCH --exclusive
#SBATCH --gres=gpu:1
#SBATCH --signal=B:TERM@10
set -euo pipefail

if (($# < 2)) || [[ -z ${SLURM_ARRAY_TASK_ID:-} ]]; then
  echo "usage: sbatch --array=0-LAST sweep.sh EXPERIMENT FOLDER [OPTION...]" >&2
  exit 2
fi
index=$SLURM_ARRAY_TASK_ID
if [[ -z ${SHARDS:-} ]] && ((SLURM_ARRAY_TASK_MAX + 1 != SLURM_ARRAY_TASK_COUNT)); then
  echo "the array must count from 0 with no gaps, unless SHARDS says how many shards there are" >&2
  exit 2
fi

# In the shell's place, so that it gets Slurm's signal and stops its kernels before the time limit.
exec "${JOSTLE:-jostle}" run --out="$2/shard-$index" --shard "$index/${SHARDS:-$SLURM_ARRAY_TASK_COUNT}" \
  --resume "${@:3}" -- "$1"
