#!/usr/bin/env bash
# The front door, certificates from pebble, restarts under load, and deploys from git.
set -euo pipefail

pip install --quiet --disable-pip-version-check websockets
tests/tools/debian-packages curl git iproute2 openssl pebble python3

cd tests/outside
../tools/isolated pytest -q -n 4 --dist worksteal -p no:cacheprovider test_door.py test_deploys.py
