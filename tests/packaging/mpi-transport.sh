#!/usr/bin/env bash
# usage: mpi-transport.sh MPIEXEC MPICXX COMPILED_LIBRARY
source "$(dirname "$0")/../support/common.sh"
require "$2"
cd "$(dirname "$0")/../.."
export COLL_TIMEOUT=60 TMPDIR=$scratch UCX_TLS=self,sm

expect 0 "" "$2" -std=c++20 -Wall -Wextra -Werror -Iinclude -DCOLL_SEPARATE_COMPILATION \
  examples/mpi_transport.cpp "$3" -o "$scratch/example"
for ranks in 2 5; do
  expect 0 "" timeout 120 "$1" -n $ranks "$scratch/example"
  [[ $(grep -c "right over MPI" "$scratch/output") == "$ranks" ]] || fail "$(<"$scratch/output")"
done
