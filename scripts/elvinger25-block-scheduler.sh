#!/usr/bin/env bash
# Elvinger et al., 2025: interference through the block scheduler.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw block-scheduler claim-0
