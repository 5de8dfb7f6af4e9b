# shellcheck shell=bash
# Installs the build in the folder $1 and moves the prefix, for the scripts that use coll from there.
source "$(dirname "$0")/../support/common.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
run=$1/bin/coll-run
prefix="$scratch/moved prefix"
expect 0 "" cmake --install "$1" --prefix "$scratch/first"
mv "$scratch/first" "$prefix"
export PKG_CONFIG_PATH=$prefix/share/pkgconfig
cd "$scratch" || exit

# build_example LANGUAGE [CMAKE_OPTION...]: as user/example, on a machine that lacks nlohmann/json.
build_example() {
  rm -rf user
  expect 0 "" cmake -S "$root/tests/c/project" -B user -Dcoll_ROOT="$prefix" -DLANGUAGE="$1" \
    -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON "${@:2}"
  expect 0 "" cmake --build user
}

# check_example PROGRAM: it is right on any number of ranks, and prints coll's error if it fails.
check_example() {
  local ranks
  for ranks in 1 3 6; do expect 0 "which is right" "$run" -n $ranks "$1"; done
  expect 1 'COLL_TRANSPORT is "pigeon", but must be auto, shm, tcp or ucx' env COLL_TRANSPORT=pigeon "$1"
}

# The header without its comments, with one declaration on each line.
declarations() { sed -e 's|//.*||' -e '/^#/d' "$root/include/coll/coll.h" | tr -s ' \n' ' ' | sed 's/; */\n/g'; }

# The lines "NAME = VALUE" of the constants in the standard input.
constants() { grep -oP 'COLL_\w+ = -?\d+' | sort; }
