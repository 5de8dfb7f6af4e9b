#!/usr/bin/env bash
# usage: examples.sh BIN_DIRECTORY
# Each example checks its own answer, and says so by its exit status.
source "$(dirname "$0")/../support/common.sh"
bin=$1

expect 0 "sum of ranks: 6" "$bin/coll-run" -n 4 "$bin/hello"
for ranks in 1 3 6; do
  job=("$bin/coll-run" -n "$ranks")
  expect 0 "relative error" "${job[@]}" "$bin/conjugate_gradients"
  expect 0 "sorted" "${job[@]}" "$bin/sample_sort"
  expect 0 "serial run" "${job[@]}" "$bin/data_parallel_sgd"
  expect 0 "one alarm" "${job[@]}" "$bin/stencil"
  expect 0 "no alarm" "${job[@]}" "$bin/stencil" 1000
  expect 0 "variance" "${job[@]}" "$bin/custom_operator"
  expect 0 "is right" "${job[@]}" "$bin/custom_policy" "$scratch/torus-$ranks.svg"
  expect 0 "" "${job[@]}" "$bin/custom_transport" "$scratch"
done
for lost in 2 0 "0 1"; do
  read -ra ranks <<<"$lost"
  expect 0 "the total on $((4 - ${#ranks[@]})) ranks is right" \
    "$bin/coll-run" -n 4 --keep-going "$bin/survive_a_loss" "${ranks[@]}"
done
grep -q 'bytes to rank 5' "$scratch/torus-6.svg" || fail "no drawing"
