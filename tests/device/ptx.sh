#!/usr/bin/env bash
# usage: ptx.sh NVCC
# Checks what the stand-in cannot see, in the code that nvcc makes.
source "$(dirname "$0")/../support/common.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
source=$root/tests/device/kernels.cu
nvcc=("$1" -std=c++20 -I"$root/include")
ptx=$scratch/kernels.ptx

expect 0 "" "${nvcc[@]}" -Werror all-warnings -arch=sm_80 -ptx "$source" -o "$ptx"
# One more is for the collectives that only move data.
kernels=$(grep -c '\.entry .*run_collective' "$ptx")
((kernels == 1 + $(sed -n '/^#else/,/^#endif/p' "$source" | grep 'reduce<' | cut -d, -f1,2 | sort -u | wc -l))) ||
  fail "$kernels kernels: there should be one for each type and operator, whatever the policy"

# A file for each function, named after it.
awk -v to="$scratch" '/^(\.visible |\.weak )?\.(entry|func)/ {
  match($0, /_ZN[A-Za-z0-9_]+/); file = to "/" substr($0, RSTART, RLENGTH > 200 ? 200 : RLENGTH) ".body"
} file { print > file }' "$ptx"

name_of() { basename "$1" .body | c++filt; }
has() { grep -Eq "$2" "$1" || fail "$3 in $(name_of "$1")"; }
# exactly FILE COUNT PATTERN
exactly() { (($(grep -Ec "$3" "$1") == $2)) || fail "not $2 of $3 in $(name_of "$1"): $(grep -E "$3" "$1")"; }
wide='(v4\.[ubf]32|v2\.[ubf]64)'
for body in "$scratch"/*run_collective*.body "$scratch"/*exchange_messages*.body; do
  has "$body" "ld(\.global)?\.$wide" "no 16-byte load"
  has "$body" "st(\.global)?\.$wide" "no 16-byte store"
  has "$body" 'ld\.relaxed\.sys\.v2\.b64' "no load of a whole line"
  has "$body" 'st\.relaxed\.sys\.v2\.b64' "no store of a whole line"
  has "$body" 'ld\.acquire\.sys' "no acquire at system scope"
  has "$body" 'barrier\.sync' "no barrier for a team"
  [[ $body == *no_operator* || $body == *exchange_messages* ]] ||
    has "$body" '(add|max)\.(rn\.)?[fs](32|64)' "no arithmetic"
  # Fences at system scope are for a long message's header, a fault, and the end of a failed loan.
  exactly "$body" 2 'st\.release\.sys'
  exactly "$body" 1 '(fence|membar).*\.sys'
  # The only narrower scopes are those of a credit and of the count of finished blocks.
  exactly "$body" 1 'fence\.(acq_rel|release)\.cta'
  exactly "$body" 1 '(atom|red)\.add\.release\.gpu'
  exactly "$body" 2 '\.(relaxed|acquire|release|acq_rel|sc)\.(cta|gpu|cluster)'
done

! grep -E 'ld\.global\.nc|ldu\.' "$ptx" || fail "a non-coherent load"
! grep -E 'fma\.|mul\.f(32|64)' "$ptx" || fail "a product that may be fused"
! grep -E 'add\.(rn\.)?b?f16' "$ptx" || fail "a narrow float is not added in float32"

for architecture in sm_80 sm_90; do
  expect 0 "0 bytes spill" "${nvcc[@]}" -arch=$architecture -Xptxas -v -cubin "$ptx" -o "$scratch/cubin"
  ! grep -E '[1-9][0-9]* bytes spill' "$scratch/output" || fail "spills on $architecture"
  ! grep -E '[1-9][0-9]* bytes stack' "$scratch/output" || fail "local memory on $architecture"
  most=$(grep -oP 'Used \K[0-9]+(?= registers)' "$scratch/output" | sort -n | tail -n 1)
  ((most <= 64)) || fail "$most registers a thread on $architecture"
done

cases=0
while read -r number words; do
  "${nvcc[@]}" -DMISUSE="$number" -ptx "$source" -o "$ptx" >"$scratch/output" 2>&1 &&
    fail "case $number compiled"
  grep -q "error.*$words" "$scratch/output" || fail "case $number gave: $(<"$scratch/output")"
  cases=$((cases + 1))
done < <(sed -n 's|^#.*if MISUSE == \([0-9]*\) *// |\1 |p' "$source")
((cases > 0)) || fail "no cases in $source"
