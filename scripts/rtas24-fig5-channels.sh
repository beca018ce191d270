#!/usr/bin/env bash
# Bakita and Anderson, RTAS 2024, Fig. 5: ten streams on eight channels.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw channels point-0-timeline
