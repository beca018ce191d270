#!/usr/bin/env bash
# Amert et al., RTSS 2017, Fig. 6: a later kernel of high priority and an earlier one of low.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw priority point-0-blocks
