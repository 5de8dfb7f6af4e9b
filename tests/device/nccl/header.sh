#!/usr/bin/env bash
# usage: header.sh COMPILER CUDA_INCLUDE_FOLDER...
# coll's nccl.h is C, and has the values, layouts and signatures of NVIDIA's. Where NVIDIA's own header
# is in the Toolkit's folder, the expected values are checked against it too.
source "$(dirname "$0")/../../support/common.sh"
here=$(cd "$(dirname "$0")" && pwd)
flags=(-Wall -Wextra -Werror -fsyntax-only)
for folder in "${@:2}"; do flags+=(-isystem "$folder"); done
own=-I$here/../../../src/nccl/include

expect 0 "" "$1" -x c -std=c11 -Wpedantic "${flags[@]}" "$own" "$here/abi.c"
if [[ -e $2/nccl.h ]]; then expect 0 "" "$1" -x c -std=c11 "${flags[@]}" "$here/abi.c"; fi
expect 1 "static assertion failed" "$1" -x c -std=c11 "${flags[@]}" "$own" -DncclFloat8e4m3_value=11 "$here/abi.c"
