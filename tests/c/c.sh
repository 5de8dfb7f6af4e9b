#!/usr/bin/env bash
# usage: c.sh BUILD_DIRECTORY
# libcoll.so exports just what its header declares, and a project in C alone can use it.
source "$(dirname "$0")/installed.sh"
require cc

library=$(find "$prefix" -name libcoll.so)
expect 0 "soname: [libcoll.so.1]" readelf -d "$library"
diff <(declarations | grep -oP '\bcoll_\w+(?=\()' | sort) <(nm -D --defined-only "$library" | cut -d' ' -f3 | sort) ||
  fail "the library's names are not the header's"

strict="-std=c99 -pedantic-errors -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Werror"
build_example C -DCOMPONENTS=c
build_example C -DCMAKE_C_FLAGS="$strict"
check_example user/example

awk '/^```/ { inside = /^```c$/; next } inside' "$root/docs/c.md" >manual.c
expect 0 "" cc -std=c99 -Wall -Werror manual.c -I"$prefix/include/coll" "$library" -Wl,-rpath,"${library%/*}" -o manual
expect 0 "3 ranks" "$run" -n 3 ./manual

if available command -v pkg-config; then
  # shellcheck disable=SC2162 # It escapes the blank in the path.
  read -a flags < <(pkg-config --cflags --libs coll-c)
  expect 0 "" cc "$root/examples/heat.c" "${flags[@]}" -o heat
  expect 0 "which is right" env LD_LIBRARY_PATH="${library%/*}" "$run" -n 2 ./heat
fi

rm "$library"*
rm -r user
expect 1 "has no coll::c" cmake -S "$root/tests/c/project" -B user -Dcoll_ROOT="$prefix" -DLANGUAGE=C -DCOMPONENTS=c
