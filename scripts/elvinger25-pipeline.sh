#!/usr/bin/env bash
# Elvinger et al., 2025: interference through one pipeline.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw pipeline claim-0
