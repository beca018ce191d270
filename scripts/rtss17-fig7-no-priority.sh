#!/usr/bin/env bash
# Amert et al., RTSS 2017, Fig. 7: where a stream with no priority stands.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw priority claim-2
