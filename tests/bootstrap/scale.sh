#!/usr/bin/env bash
# usage: scale.sh BIN_DIRECTORY
source "$(dirname "$0")/../support/common.sh"
run=("$1/coll-run" -n)
rank=$1/rank
export COLL_CONNECT_TIMEOUT=60 COLL_TIMEOUT=60
ulimit -n 1024

# A copy of the 256 ranks' directory for each of them would take 8 MiB.
memory=()
for ranks in 32 256; do
  expect 0 "$ranks ranks" "${run[@]}" $ranks "$rank" quick
  cat "$scratch/output"
  memory+=("$(awk '{print $(NF - 1)}' "$scratch/output")")
done
((memory[1] - memory[0] < 2048)) || fail "rank 0's memory: ${memory[*]} KiB"
COLL_TRANSPORT=tcp expect 0 "256 ranks" "${run[@]}" 256 "$rank" quick

# shellcheck disable=SC2016 # Each rank's shell expands it.
expect 1 "" "${run[@]}" 40 bash -c '((COLL_RANK > 0)) || ulimit -n 48; exec "$0" quick' "$rank"
grep -Eq "resource of rank 0: coll: rank 0 needs [0-9]+ file descriptors for a job of 40 ranks, but its limit is 48" \
  "$scratch/output" || fail "$(<"$scratch/output")"
