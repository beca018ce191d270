#!/usr/bin/env bash
# Bakita and Anderson, RTAS 2024: the time that a kernel loses as another process creates a context.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw context-creation point-0-gaps
