#!/usr/bin/env bash
# Amert et al., RTSS 2017: priority within a process, and across two.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw priority-processes sweep-boxes-0
