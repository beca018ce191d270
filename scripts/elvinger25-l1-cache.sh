#!/usr/bin/env bash
# Elvinger et al., 2025: interference through the L1.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw l1-cache claim-0
