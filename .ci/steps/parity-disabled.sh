#!/usr/bin/env bash
# Shows that each behaviour really comes from its script. Every test here waits for a timeout, so all run at once.
set -euo pipefail
pytest tests/outside/test_disabled_controllers.py -q -n 24 -p no:cacheprovider
