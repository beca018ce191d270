#!/usr/bin/env bash
# Bakita and Anderson, RTAS 2024, Fig. 8: copies beside another context's kernel, and beside its copies.
# shellcheck source=scripts/lib.sh
source "$(dirname "$0")/lib.sh"
draw copy-compute sweep-boxes-0
