#!/usr/bin/env bash
# Elvinger et al., 2025: interference through memory bandwidth.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw bandwidth claim-0
