#!/usr/bin/env bash
# Bakita and Anderson, RTAS 2024, Fig. 7: the progress of two contexts' copies.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw copy-turns point-0-copies
