#!/usr/bin/env bash
# Tests that need a real Kubernetes: the differential test, and scripts on a cluster. Each file starts its own.
set -euo pipefail

DIFFERENTIAL_SHARE=${DIFFERENTIAL_SHARE:-6} pytest tests/outside/differential tests/outside/cluster \
  -q -n 3 --dist loadfile -p no:cacheprovider "$@"
