#!/usr/bin/env bash
# Bakita and Anderson, ECRTS 2025: from a process's start to its first kernel.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw startup-cost sweep-boxes-0
