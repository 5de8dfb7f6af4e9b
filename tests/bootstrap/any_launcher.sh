# shellcheck shell=bash
# What must hold under every launcher. Source support/namespaces.sh first, and set $bin.
# shellcheck disable=SC2154 # Those set $scratch and $bin.
export COLL_CONNECT_TIMEOUT=30 COLL_TIMEOUT=30 TMPDIR=$scratch

# count NUMBER PATTERN: so many lines of the last output match.
count() { [[ $(grep -Ec "$2" "$scratch/output") == "$1" ]] || fail "not $1 of \"$2\" in: $(<"$scratch/output")"; }

# check_launcher HOSTS COMMAND...: the command starts four ranks of a program, on so many hosts.
check_launcher() {
  local right="of 4 is right, on $1 hosts"
  shift
  # The rest needs /proc, to tell a launcher's variables from those that a process has inherited.
  if is_posix_build; then
    expect 0 "" "$@" "$bin/rank" late
    count 4 "$right"
    count 4 "right at exit|has already left the launcher"
    return
  fi

  # As in a container that Kubernetes has started for PyTorch.
  RANK=0 WORLD_SIZE=1 MASTER_ADDR=localhost expect 0 "" "$@" "$bin/rank" late
  count 4 "$right"
  count 4 "right at exit|has already left the launcher"

  expect 0 "the helper failed" "$@" "$bin/rank" start "$bin/rank"
  count 1 "inherited the variables of rank 3 from rank \(pid"
  count 4 "$right"
  expect 0 "" "$@" "$bin/rank" start "sh -c '(sleep 0.1; $bin/rank) &' | cat"
  count 1 "inherited the variables of rank 3"
  expect 0 "the helper succeeded" "$@" "$bin/rank" start \
    "COLL_RANK=0 COLL_SIZE=1 $bin/rank && $bin/coll-run -n 2 $bin/rank"
  count 3 "of [12] is right"
  count 4 "$right"
}
