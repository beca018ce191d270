#!/usr/bin/env bash
# Amert et al., RTSS 2017: two kernels in one stream.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw fifo point-0-timeline
