# shellcheck shell=bash disable=SC2154 # `run` sets the variables.
# Random calls for a third of the time, and then each of compute-sanitizer's tools.

run_steps() {
  local name tool length=$((budget / 9))
  for name in "7 threads" "3 threads through the proxy" "3 processes"; do
    COLL_TEST_SECONDS=$length step $((length + 30)) "soak: $name" "$here/coll-gpu-tests" "soak: $name" &&
      echo "soak: $name: $(grep -o '[0-9]* laps' "$log")" >>"$logs/laps.txt"
  done
  # coll asks CUDA questions to which an error is an answer.
  for name in "1 rank" "3 processes"; do
    for tool in memcheck synccheck racecheck initcheck; do
      PATH=$PATH:/usr/local/cuda/bin COLL_TEST_SECONDS=0 step 45 "$tool: $name" compute-sanitizer --tool $tool \
        --target-processes all --report-api-errors no --error-exitcode 9 "$here/coll-gpu-tests" "sanitizer: $name"
    done
  done
}

summarise() {
  cat "$logs/laps.txt" 2>/dev/null
  awk -F '\t' '$4 !~ /^soak/ { printf "%-24s %s\n", $4, $1 }' "$logs/steps.txt"
}
