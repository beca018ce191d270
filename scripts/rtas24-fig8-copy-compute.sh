#!/usr/bin/env bash
# Bakita and Anderson, RTAS 2024, Fig. 8: one context copies while another computes.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw copy-compute point-0-timeline
