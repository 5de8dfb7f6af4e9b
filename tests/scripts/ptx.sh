#!/usr/bin/env bash
# usage: ptx.sh NVCC
# Checks what the stand-in cannot see, in the code that nvcc makes.
source "$(dirname "$0")/common.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
source=$root/tests/device/kernels.cu
nvcc=("$1" -std=c++20 -I"$root/include")
ptx=$scratch/kernels.ptx

expect 0 "" "${nvcc[@]}" -Werror all-warnings -arch=sm_80 -ptx "$source" -o "$ptx"
kernels=$(grep -c '\.entry .*run_policy' "$ptx")
[[ $kernels == "$(sed -n '/^#else/,/^#endif/p' "$source" | grep -c 'reduce<')" ]] ||
  fail "$kernels kernels: there should be one for each type, operator and policy"

# A file for each function, named after it.
awk -v to="$scratch" '/^(\.visible |\.weak )?\.(entry|func)/ {
  match($0, /_ZN[A-Za-z0-9_]+/); file = to "/" substr($0, RSTART, RLENGTH > 200 ? 200 : RLENGTH) ".body"
} file { print > file }' "$ptx"

has() { grep -Eq "$2" "$1" || fail "$3 in $(basename "$1" .body | c++filt)"; }
wide='(v4\.[ubf]32|v2\.[ubf]64)'
for kernel in "$scratch"/*run_policy*.body; do
  # A kernel's loops are in the one carry_out that it calls.
  callee=$(grep -Eo '_ZN[A-Za-z0-9_]*carry_out[A-Za-z0-9_]*' "$kernel" | sort -u)
  [[ -n $callee ]] || fail "no call of carry_out in $kernel"
  body=$scratch/${callee:0:200}.body
  has "$body" "ld(\.global)?\.$wide" "no 16-byte load"
  has "$body" "st(\.global)?\.$wide" "no 16-byte store"
  has "$body" 'st\.release\.sys' "no release at system scope"
  has "$body" 'ld\.acquire\.sys' "no acquire at system scope"
  has "$body" '(add|max)\.(rn\.)?[fs](32|64)' "no arithmetic"
done

! grep -E '\.(relaxed|acquire|release|acq_rel|sc)\.(cta|gpu|cluster)' "$ptx" || fail "a narrow scope"
! grep -E 'ld\.global\.nc|ldu\.' "$ptx" || fail "a non-coherent load"
! grep -E 'fma\.|mul\.f(32|64)' "$ptx" || fail "a product that may be fused"
! grep -E 'add\.(rn\.)?b?f16' "$ptx" || fail "a narrow float is not added in float32"

for architecture in sm_80 sm_90; do
  expect 0 "0 bytes spill" "${nvcc[@]}" -arch=$architecture -Xptxas -v -cubin "$ptx" -o "$scratch/cubin"
  ! grep -E '[1-9][0-9]* bytes spill' "$scratch/output" || fail "spills on $architecture"
done

cases=0
while read -r number words; do
  "${nvcc[@]}" -DMISUSE="$number" -ptx "$source" -o "$ptx" >"$scratch/output" 2>&1 &&
    fail "case $number compiled"
  grep -q "error.*$words" "$scratch/output" || fail "case $number gave: $(<"$scratch/output")"
  cases=$((cases + 1))
done < <(sed -n 's|^#.*if MISUSE == \([0-9]*\) *// |\1 |p' "$source")
((cases > 0)) || fail "no cases in $source"
