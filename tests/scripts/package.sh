#!/usr/bin/env bash
# usage: package.sh BIN_DIRECTORY installed|subdirectory|cuda [CMAKE_OPTION...]
source "$(dirname "$0")/common.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
run=$1/coll-run way=$2
shift 2

if [[ $way != subdirectory ]]; then
  expect 0 "" cmake -S "$root" -B "$scratch/coll" "$@"
  expect 0 "" cmake --install "$scratch/coll" --prefix "$scratch/first"
  [[ ! -e $scratch/coll/tests ]] || fail "the tests were configured"
  [[ $(ls "$scratch/first/include") == coll ]] || fail "headers went straight into include/"
  mv "$scratch/first" "$scratch/moved prefix"
  rm -r "$scratch/coll"
  ! grep -rF -e "$root/" -e "$scratch" "$scratch/moved prefix" || fail "an absolute path"
  source_of_coll=-Dcoll_ROOT="$scratch/moved prefix"
else
  source_of_coll=-DCOLL_SOURCE="$root"
fi

expect 0 "" cmake -S "$root/tests/package" -B "$scratch/user" "$source_of_coll" "$@"
expect 0 "" cmake --build "$scratch/user"
if [[ $way == cuda ]]; then
  # With the real runtime and no GPU to be seen, the program says why and carries on on the host.
  export CUDA_VISIBLE_DEVICES=
  expect 0 "ranks 0-1 cannot use CUDA: no " "$run" -n 2 "$scratch/user/gpu_norm"
  grep -q "norm on the host: 96" "$scratch/output" || fail "no result from the host"
else
  expect 0 "sum of ranks: 1" "$run" -n 2 "$scratch/user/hello"
fi
