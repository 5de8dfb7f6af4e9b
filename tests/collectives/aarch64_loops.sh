#!/usr/bin/env bash
# usage: aarch64_loops.sh COMPILER [ARGUMENT...]
# At a plain -O2 for AArch64, each reduction's loop has vector instructions.
source "$(dirname "$0")/../support/common.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)

for type in float double coll::float16 coll::bfloat16 std::{int,uint}{8,16,32,64}_t; do
  for op in sum prod min max; do
    [[ $type$op != *64_tprod ]] || continue  # NEON cannot multiply these.
    "$@" -std=c++20 -O2 -I"$root/include" -S -o "$scratch/loop.s" -x c++ - <<CODE
#include <coll/operators.hpp>
#include <detail/reduce/reduce_loops.hpp>
using T = $type;
template void coll::detail::combine(const T*, const T*, T*, T*, std::size_t, coll::$op&);
CODE
    grep -qP '^\s+(?!mov|dup|ins)\w+\s+v\d+\.(16b|8h|4s|2d), v' "$scratch/loop.s" ||
      fail "$1 leaves the $op of $type scalar"
  done
done
