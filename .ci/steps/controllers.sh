#!/usr/bin/env bash
# The built-in controllers and the examples under faults, and kubectl's commands that depend on the controllers.
set -euo pipefail

# All 200 seeds take the built-ins over two minutes; give FAULTS=200 after changing one.
"$SETPOINT_BIN" test --faults "${FAULTS:-40}"
for folder in examples/*/controllers; do
  (cd "$folder/.." && "$SETPOINT_BIN" check && "$SETPOINT_BIN" test --faults 200)
done
if find examples -name '*.rhai' ! -name '*.test.rhai' -exec awk 'FNR == 80 { print FILENAME }' {} + | grep .; then
  echo "an example's script must be under 80 lines" >&2
  exit 1
fi
pytest tests/outside/test_kubectl_workloads.py -q -n 4 -p no:cacheprovider
