#!/usr/bin/env bash
# Amert et al., RTSS 2017, Fig. 3: blocks that wait for shared memory.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw placement point-2-blocks
