#!/usr/bin/env bash
# usage: package.sh BIN_DIRECTORY installed|subdirectory [CMAKE_OPTION...]
source "$(dirname "$0")/common.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
run=$1/coll-run way=$2
shift 2

if [[ $way == installed ]]; then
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
expect 0 "sum of ranks: 1" "$run" -n 2 "$scratch/user/hello"
