#!/usr/bin/env bash
# The cost of a context switch, by the kernel's threads and shared memory.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw switch-cost sweep-lines-4
