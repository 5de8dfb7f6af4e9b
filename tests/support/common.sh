# shellcheck shell=bash
# Shared by the tests that drive whole programs.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "FAILED at line ${BASH_LINENO[-2]}: $*" >&2
  exit 1
}

# require COMMAND: the test is skipped without it.
require() { command -v "$1" >/dev/null || { echo "Skipped: $1 is not installed." && exit 77; }; }

# available COMMAND...: whether it succeeds, so that a part of the test that depends on it can run.
available() {
  "$@" >/dev/null && return
  [[ -z ${COLL_TEST_NO_SKIPS:-} ]] || fail "COLL_TEST_NO_SKIPS is set, but this failed: $*"
  echo "Warning: a part of the test is skipped, since this failed: $*"
  return 1
}

# Whether the programs under test were built with COLL_PORTABLE_POSIX.
is_posix_build() { [[ -n ${COLL_TEST_POSIX:-} ]]; }

# expect STATUS TEXT COMMAND...: the command exits with STATUS, and TEXT is in what it prints.
expect() {
  local wanted=$1 text=$2 status=0
  shift 2
  "$@" >"$scratch/output" 2>&1 || status=$?
  if [[ $status != "$wanted" ]] || [[ $(<"$scratch/output") != *"$text"* ]]; then
    cat "$scratch/output" >&2
    fail "wanted status $wanted and \"$text\", got status $status from: $*"
  fi
}

# eventually COMMAND...: it succeeds within 20 seconds.
eventually() {
  for _ in {1..400}; do
    if "$@"; then return; fi
    sleep 0.05
  done
  fail "never true: $*"
}
