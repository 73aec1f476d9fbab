#!/usr/bin/env bash
# Drives the daemon with kubectl, helm, the Python client, kopf, Chromium and Neovim, and runs the commands in the manual.
set -euo pipefail

pip install --quiet --disable-pip-version-check kubernetes kopf playwright jsonschema
if ! command -v chromium >/dev/null || ! command -v nvim >/dev/null; then
  sudo=$( ((EUID == 0)) || echo sudo)
  $sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  $sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends chromium fonts-dejavu-core neovim >/dev/null
fi

cd tests/outside
pytest -q -n 3 -p no:cacheprovider test_{kubectl,helm,python_client,pod_streams,schema,dashboard,manual,editor}.py
