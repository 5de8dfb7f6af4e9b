#!/usr/bin/env bash
# usage: misuse.sh COMPILER SOURCE [FLAG...]
# Compiles each numbered case of SOURCE, and expects one error: the sentence beside the number.
source "$(dirname "$0")/../support/common.sh"
compiler=$1 source=$2
shift 2

# The library is parsed once, where the compiler finds a header precompiled beside it.
echo '#include <coll/collectives.hpp>' >"$scratch/library.hpp"
expect 0 "" "$compiler" "$@" -x c++-header "$scratch/library.hpp" -o "$scratch/library.hpp.gch"
set -- "$@" -include "$scratch/library.hpp" -fsyntax-only -Werror=unused-result

expect 0 "" "$compiler" "$@" -DMISUSE=0 "$source"
cases=0
while read -r number sentence; do
  "$compiler" "$@" -DMISUSE="$number" "$source" >"$scratch/output" 2>&1 && fail "case $number compiled"
  errors=$(grep 'error: ' "$scratch/output")
  [[ $errors == *"$sentence"* && $(wc -l <<<"$errors") == 1 ]] || fail "case $number gave: $errors"
  cases=$((cases + 1))
done < <(sed -n 's|^#.*if MISUSE == \([0-9]*\) *// |\1 |p' "$source")
((cases > 0)) || fail "no cases in $source"
