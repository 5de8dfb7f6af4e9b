#!/usr/bin/env bash
# usage: fortran.sh BUILD_DIRECTORY
# The Fortran module agrees with the C header, and a project in Fortran alone can use it.
source "$(dirname "$0")/installed.sh"
require gfortran

# Each function's name, and each argument's name and how it is passed. gfortran writes size_t as long.
signatures() {
  grep -P '\bcoll_\w+ ?\(' | sed -E -e 's/^ +//; s/;$//; s/ \(/(/; s/\(void\)/()/; s/\bconst //g; s/\blong\b/size_t/g' \
    -e 's/(coll_\w+_function) (\w+)|\w+ \(\*(\w+)\)\(\)|int\(\*(\w+)\)\(\)/pointer \2\3\4/g; s/\w+ ?\*+ ?/pointer /g' | sort
}

module=$prefix/share/coll/coll.f90
gfortran -fsyntax-only -fc-prototypes "$module" >prototypes.h
diff <(declarations | signatures) <(grep -v '_function (' prototypes.h | signatures) ||
  fail "the module's functions are not the header's"
diff <(declarations | constants) <(constants <"$module") || fail "the module's constants are not the header's"

build_example Fortran -DCMAKE_Fortran_COMPILER=gfortran \
  -DCMAKE_Fortran_FLAGS="-std=f2018 -Wall -Wextra -Wno-uninitialized -Werror -fcheck=bounds"
check_example user/example
if available command -v pkg-config; then
  [[ $(pkg-config --variable=fortran_source coll-c | tr -d '\134') -ef $module ]] || fail "pkg-config lacks the module"
fi
