#!/usr/bin/env bash
# Runs Pods as real processes, as root and as an ordinary user, and a short soak.
set -euo pipefail

pip install --quiet --disable-pip-version-check grpcio grpcio-health-checking
tests/tools/debian-packages iproute2 nginx-light openssl postgresql python3 redis-server

cd tests/outside
../tools/isolated pytest -q -n 6 -p no:cacheprovider test_node_{services,hazards,pods,mistakes}.py test_{script_examples,stack}.py
../tools/isolated pytest -q -p no:cacheprovider test_soak.py
