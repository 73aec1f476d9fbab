#!/usr/bin/env bash
# The parity suite on a real API server, with the built-in scripts as its only controllers.
set -euo pipefail

tests/tools/parity-on-cluster
