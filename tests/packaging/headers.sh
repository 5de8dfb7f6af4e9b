#!/usr/bin/env bash
# usage: headers.sh G++ CLANG++
# Every header compiles alone and without a warning, and defines no macro that lacks COLL_.
source "$(dirname "$0")/../support/common.sh"
source "$(dirname "$0")/../support/toolkit.sh"
cd "$(dirname "$0")/../.."
gcc=$1 clang=$2
require "$clang"
flags=(-std=c++20 -Iinclude -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror)

# alone COMMAND...: it compiles each header that is named on the standard input.
alone() { xargs -P 2 -I{} "$@" -fsyntax-only -include {} -x c++ /dev/null; }

outside_includes() { xargs grep -h '^#include <' | grep -v -e mpi.h -e cub/ -e intrin -e cpuid -e sysctl | sort -u; }

# as_modules FLAG...: the same, for clang. Each header is a submodule, which sees only what it includes,
# and so is parsed once for all. Other libraries' headers are one module, since not all compile alone.
as_modules() {
  local headers
  mapfile -t headers
  {
    echo 'module outside [system] { export *'
    printf '%s\n' "${headers[@]}" | outside_includes |
      "$clang" "${flags[@]}" "$@" -E -H -fshow-skipped-includes -x c++ - 2>&1 >/dev/null |
      sed -n 's/^\. \(.*\)/header "\1"/p' | sort -u
    echo '} module coll {'
    realpath "${headers[@]}" | awk '{ printf "module header%d { header \"%s\" export * }\n", NR, $0 }'
    echo '}'
  } >"$scratch/module.map"
  # Only a build of modules gives these two warnings.
  "$clang" "${flags[@]}" "$@" -fmodules -fno-implicit-module-maps -fmodule-map-file="$scratch/module.map" \
    -fmodules-cache-path="$(mktemp -d -p "$scratch")" -Wno-c++17-extensions -Wno-module-import-in-extern-c \
    -fsyntax-only -x c++ - <<<'#pragma clang module import coll'
}

# The mpirun tests compile coll/mpi.hpp.
printf '%s\n' include/coll/*.h{,pp} include/net/transport.hpp | grep -v mpi.hpp | alone "$gcc" "${flags[@]}"
find include -name '*.hpp' ! -name mpi.hpp ! -path '*/posix/*' | as_modules
find include -name '*.hpp' ! -name mpi.hpp ! -path '*/linux/*' | as_modules -DCOLL_PORTABLE_POSIX
if available command -v nvcc; then
  read -ra cuda < <(stand_in_flags)
  cuda+=(-include stand_in.hpp)
  find include -name '*.cuh' | outside_includes >"$scratch/outside.hpp"
  "$clang" "${flags[@]}" "${cuda[@]}" -fpch-instantiate-templates "$scratch/outside.hpp" -o "$scratch/outside.pch"
  find include -name '*.cuh' | alone "$clang" "${flags[@]}" "${cuda[@]}" -include-pch "$scratch/outside.pch"
fi

# Including the library compiles none of it: no function of coll's, and no more of JSON's than its own
# header has.
echo '#include <coll/coll.hpp>' >"$scratch/empty.cpp"
functions_in() {
  "$gcc" "${flags[@]}" -c -include "$1" -x c++ /dev/null -o "$scratch/empty.o"
  nm --demangle --defined-only "$scratch/empty.o" | sed -nE 's/^\w+ [tTW] (.*(coll|nlohmann)::)/\1/p'
}
generated=$(functions_in coll/coll.hpp)
[[ $generated == "$(functions_in nlohmann/json.hpp)" ]] || fail "including coll/coll.hpp generates code: $generated"
instantiated_by() {
  "$clang" "${flags[@]}" -c -include "$1" -x c++ /dev/null -o "$scratch/empty.o" -ftime-trace -ftime-trace-granularity=0
  grep -oP '"name":"InstantiateFunction","args":\{"detail":"\K[^"]*' "$scratch/empty.json" | sort -u
}
instantiated_by nlohmann/json.hpp >"$scratch/by-json"
instantiated_by coll/coll.hpp >"$scratch/by-coll"
# host_executor is what communicator::within and async return.
! comm -13 "$scratch/by-json" "$scratch/by-coll" |
  grep -P '^nlohmann::basic_json|^coll::detail::(?!host_executor)[a-z_:]*(<>|<void>)' ||
  fail "including coll/coll.hpp instantiates the control plane"

! "$gcc" "${flags[@]}" -M "$scratch/empty.cpp" | grep -w elf.h || fail "coll/coll.hpp defines the macros of elf.h"

leaked=$(grep -rhoP '^\s*#\s*(define|undef)\s+\K\w+' include | grep -v ^COLL_ || true)
[[ -z $leaked ]] || fail "macros: $leaked"
! grep -rn '^using namespace' include || fail "a using-directive at namespace scope"
"$gcc" "${flags[@]}" -M -x c++ include/coll/collectives.hpp >"$scratch/needed"
! grep -E '/(boost|nlohmann|cuda)/' "$scratch/needed" || fail "coll/collectives.hpp has grown heavy"
