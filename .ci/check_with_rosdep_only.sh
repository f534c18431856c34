#!/usr/bin/env bash
# Open and convert files with a Python that has only the packages of humble-rosdep.txt.
# Usage, from the checkout: .ci/check_with_rosdep_only.sh PYTHON
set -euo pipefail
python=$1
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

recording() {
  "$python" -m skelarm_recording "$@" >/dev/null
}

for file in test/golden/*state_log* test/golden/*.lac; do
  recording info "$file"
done
recording convert test/golden/robot_archive_v3.lac "$out/run.mcap"
recording convert "$out/run.mcap" "$out/run.sklog.npz"
recording convert "$out/run.sklog.npz" "$out/run.csv"
recording info "$out/run.csv"
