#!/usr/bin/env bash
# A partition beside writes to one cache line.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw hot-line claim-0
