#!/usr/bin/env bash
# Amert et al., RTSS 2017, Fig. 5: a kernel on the null stream between two others.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw null-stream point-0-blocks
