#!/usr/bin/env bash
# Runs the parity suite against a daemon that has no node agent; the suite plays the kubelet.
set -euo pipefail

project=$(mktemp -d)
mkdir "$project/manifests" "$project/controllers"
"$SETPOINT_BIN" run --runtime none --manifests "$project/manifests" --controllers "$project/controllers" \
  --state "$project/state" >"$project/log" 2>&1 &
daemon=$!
trap 'kill $daemon 2>/dev/null; wait $daemon || true; rm -rf "$project"' EXIT

export KUBECONFIG=$project/state/kubeconfig
until [[ -e $KUBECONFIG ]]; do
  kill -0 $daemon || { cat "$project/log"; exit 1; }
  sleep 0.1
done

# The tests mostly wait, so there are many more workers than cores.
pytest tests/parity -q -n 12 --dist worksteal -p no:cacheprovider "$@" || { tail -n 100 "$project/log"; exit 1; }
