#!/usr/bin/env bash
# Bakita and Anderson, ECRTS 2025: a partition beside a hog.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw partition-enforcement sweep-boxes-0
