#!/usr/bin/env bash
# Elvinger et al., 2025: interference through the issue slots.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw issue-slots claim-0
