#!/usr/bin/env bash
# Elvinger et al., 2025: NVML's utilisation for one thread.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw utilization claim-0
