#!/usr/bin/env bash
# usage: compilers.sh BIN_DIRECTORY [COMPILER...]
# The oldest supported and the newest g++ and clang build every call without a warning, and the
# results are right under -ffast-math, on all ranks or on some. They come from conda-forge.
source "$(dirname "$0")/../support/common.sh"
run=$(realpath "$1/coll-run")
compilers=("${@:2}")
require micromamba
cd "$(dirname "$0")/../.."

home=$PWD/build/compilers

# fetch NAME PACKAGE...
fetch() { expect 0 "" micromamba create --quiet --yes --prefix "$home/$1" --override-channels -c conda-forge "${@:2}"; }

if ((${#compilers[@]} == 0)); then
  fetch gcc-12 gxx=12
  fetch gcc gxx
  fetch clang-16 clangxx=16 gxx_impl_linux-64=12
  fetch clang clangxx
  compilers=("$home"/gcc{-12,}/bin/g++ "$home"/clang{-16,}/bin/clang++)
fi

# These compilers do not look in /usr/include, and the newest reject an old Boost.
fetch libraries libboost-headers nlohmann_json
flags=(-std=c++20 -Iinclude -isystem "$home/libraries/include" -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)

# build NAME FLAG...: the first object's copy of a template is the one that is linked.
build() {
  expect 0 "" "$compiler" "${flags[@]}" "${@:2}" tests/collectives/float_checks.cpp "$scratch/every_call.o" \
    -pthread -ldl -Wl,-rpath,"$(dirname "$(command -v "$compiler")")/../lib" -o "$scratch/$1"
}

for compiler in "${compilers[@]}"; do
  "$compiler" --version | sed -n 1p
  expect 0 "" "$compiler" "${flags[@]}" -ffast-math -c tests/collectives/every_call.cpp -o "$scratch/every_call.o"
  build plain -O2
  build fast -O3 -ffast-math -funsigned-char
  expect 0 "" "$run" -n 3 "$scratch/plain"
  expect 0 "" "$run" -n 3 "$scratch/fast"
  # shellcheck disable=SC2016 # Each rank's shell expands it.
  expect 0 "" "$run" -n 3 sh -c 'if [ "$COLL_RANK" = 1 ]; then exec "$0/fast"; else exec "$0/plain"; fi' "$scratch"

  for header in coll collectives connect error; do
    expect 1 "coll needs C++20" "$compiler" "${flags[@]}" -std=c++17 -fsyntax-only -include "coll/$header.hpp" -x c++ /dev/null
    [[ $(grep -c 'error: ' "$scratch/output") == 1 ]] || fail "$(<"$scratch/output")"
  done
done
