#!/usr/bin/env bash
# Takes over the state, the scripts and the running Pods of the first release.
set -euo pipefail

tests/tools/debian-packages iproute2 python3
FIRST_RELEASE_BIN=$(tests/tools/first-release)
export FIRST_RELEASE_BIN

cd tests/outside
../tools/isolated pytest -q -n 2 -p no:cacheprovider test_upgrade.py
