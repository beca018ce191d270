#!/usr/bin/env bash
# Bakita and Anderson, ECRTS 2025: the cost of a launch.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw launch-cost sweep-boxes-4
