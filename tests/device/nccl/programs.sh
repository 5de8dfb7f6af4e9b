#!/usr/bin/env bash
# usage: programs.sh BUILD_FOLDER NCCL_TESTS_SOURCE_FOLDER PYTORCH_LIB_FOLDER
# Other people's programs against libcoll-nccl.so: NVIDIA's nccl-tests must build unchanged, and
# PyTorch's CUDA libraries must find every NCCL function that they import.
source "$(dirname "$0")/../../support/common.sh"
expect 0 "" cmake --install "$1" --prefix "$scratch/prefix"
home=$(find "$scratch/prefix" -path '*/lib*/coll-nccl' -type d)

imports_of() { nm -D --undefined-only --format=just-symbols "$@" | grep -E '^nccl[A-Z]' | sort -u; }
nm -D --defined-only --format=just-symbols "$home/lib/libnccl.so" | sort >"$scratch/exported"
imports_of "$3"/*.so >"$scratch/imported" || fail "$3 imports nothing from NCCL"
missing=$(comm -23 "$scratch/imported" "$scratch/exported")
[[ -z $missing ]] || fail "PyTorch imports these too: $missing"
echo "All $(wc -l <"$scratch/imported") NCCL functions that PyTorch imports are exported."

expect 0 "" make -C "$2/src" -j "$(nproc)" BUILDDIR="$scratch/built" NCCL_HOME="$home" CUDA_LIB="$home/lib" \
  CUDA_HOME="$(dirname "$(command -v nvcc)")/.." NVCC_GENCODE=-arch=sm_90
programs=("$scratch"/built/*_perf)
for program in "${programs[@]}"; do
  [[ $(readelf -d "$program") == *libcoll-nccl.so* ]] || fail "$program is not linked to coll"
  missing=$(imports_of "$program" | comm -23 - "$scratch/exported")
  [[ -z $missing ]] || fail "$program imports these too: $missing"
done
echo "${#programs[@]} programs of nccl-tests were built and linked: ${programs[*]##*/}"
