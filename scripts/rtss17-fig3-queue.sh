#!/usr/bin/env bash
# Amert et al., RTSS 2017, Fig. 3: a small kernel behind one that does not fit.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw queue point-0-blocks
