#!/usr/bin/env bash
# Amert et al., RTSS 2017, Fig. 8: a small kernel behind a blocked one of high priority.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw queue point-1-blocks
