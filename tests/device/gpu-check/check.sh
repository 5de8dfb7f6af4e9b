# shellcheck shell=bash disable=SC2154 # `run` sets the variables.
# The probes, and then every test in a process of its own. None waits on another's success. Ranks that
# are processes take turns on a GPU, which is slow, so those tests come last.

# cases_of PROGRAM TAGS: Catch2 v2 and v3 list their cases differently.
cases_of() {
  local names
  names=$("$here/$1" "$2" --list-test-names-only 2>/dev/null)
  [[ -n $names ]] || names=$("$here/$1" "$2" --list-tests --verbosity quiet)
  while read -r name; do echo "$1 ${name:-(the tests could not be listed)}"; done <<<"$names"
}

run_steps() {
  local cases each name share
  mapfile -t cases < <(
    cases_of coll-gpu-tests "[probe]"
    for tags in "[threads]~[probe]" "[processes]~[probe]"; do
      cases_of coll-gpu-tests "$tags"
      cases_of coll-nccl-tests "$tags"
    done
  )
  for each in "${cases[@]}"; do
    name=${each#* }
    # A few may take ten times their share of what is left.
    share=$((10 * (budget - SECONDS) / (${#cases[@]} - number)))
    step $((share > 40 ? 40 : share < 10 ? 10 : share)) "$name" "$here/${each%% *}" --warn NoAssertions "${name//,/\\,}" || continue
    grep -q 'in 1 test case' "$log" || printf 'FAILED\t%d\t0\t%s\tit selected no test\n' "$number" "$name" >>"$logs/steps.txt"
  done
}

summarise() {
  awk -F '\t' '$1 != "NOT-RUN" {
    part = $4 ~ /^probe/ ? "probes" : $4 ~ /- processes$/ ? "tests on processes" : "other tests"
    all[part]++; good[part] += $1 == "passed"; time[part] += $3
  } END { for (part in all) printf "%-20s %3d of %3d passed, in %d s\n", part, good[part], all[part], time[part] }' \
    "$logs/steps.txt" | sort -r
  echo "Every test on coll's own interface asserts the route of each pair of ranks."
}
