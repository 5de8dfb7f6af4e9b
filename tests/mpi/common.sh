# shellcheck shell=bash disable=SC2034,SC2154 # It shares variables with the scripts around it.
# For the tests of libcoll-mpi.so. Their first two arguments are the folder that has it and the
# test program, and mpiexec.
folder=$1 mpiexec=$2
require "$mpiexec"
app=$folder/app
library=$folder/libcoll-mpi.so
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 COLL_MPI_REPORT=1
version=$("$mpiexec" --version)
is_open_mpi() { [[ $version != *HYDRA* && $version != *Intel* ]]; }

shows() { grep -qE -- "$1" "$scratch/output" || { cat "$scratch/output" >&2 && fail "no line has: $1"; }; }
lacks() { ! grep -E -- "$1" "$scratch/output" >&2 || fail "a line has: $1"; }

# reported FUNCTION CALLS OUTCOME: the report has this row. Each may be a regular expression.
reported() { shows "^  $1 +$2 +[0-9.]+  $3\$"; }

# passes RANKS COMMAND...
passes() {
  expect 0 "" "${@:2}"
  [[ $(grep -o 'rank [0-9]* passed' "$scratch/output" | wc -l) == "$1" ]] || fail "not all ranks passed: ${*:2}"
}

# is_diagnosed TEXT COMMAND...: MPI ends the job, and not the time limit.
is_diagnosed() {
  local status=0
  "${@:2}" >"$scratch/output" 2>&1 || status=$?
  ((status != 0 && status != 124)) || { cat "$scratch/output" >&2 && fail "status $status from: ${*:2}"; }
  shows "$1"
}
