#!/usr/bin/env bash
# Bakita and Anderson, ECRTS 2025: the SMs granted for 10 asked.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw partition-size claim-1
