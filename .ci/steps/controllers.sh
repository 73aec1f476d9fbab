#!/usr/bin/env bash
# The built-in controllers and the examples under faults, and kubectl's commands that depend on the controllers.
set -euo pipefail

"$SETPOINT_BIN" test --faults 200
for folder in examples/*/controllers; do
  (cd "$folder/.." && "$SETPOINT_BIN" check && "$SETPOINT_BIN" test --faults 200)
done
pytest tests/outside/test_kubectl_workloads.py -q -n 4 -p no:cacheprovider
