#!/usr/bin/env bash
# Runs images with Podman, as root and rootless. The images are made from Debian's programs.
set -euo pipefail

pip install --quiet --disable-pip-version-check websockets
tests/tools/debian-packages git iproute2 podman runc slirp4netns catatonit uidmap \
  busybox-static nginx docker-registry apache2-utils python3

cd tests/outside
../tools/isolated pytest -q -n 3 -p no:cacheprovider test_containers.py
