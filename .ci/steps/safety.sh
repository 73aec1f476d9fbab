#!/usr/bin/env bash
# A disk that really fills, and a small run of some benchmarks, which shows that they still work and judges no time.
set -euo pipefail

command -v unshare nsenter mount
pytest tests/outside/test_full_disk.py -q -n 3 -p no:cacheprovider
for part in loop folder proxy script-tests operators rules; do
  benches/run "$part" --quick --alone
done
