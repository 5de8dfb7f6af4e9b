#!/usr/bin/env bash
# usage: shared-objects.sh BIN_DIRECTORY COMPILER
source "$(dirname "$0")/../support/common.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
compile=("$2" -std=c++20 -I"$root/include" -fvisibility=hidden -fvisibility-inlines-hidden)
cd "$scratch"

expect 0 "" "${compile[@]}" -fPIC -c "$root/tests/packaging/plugin.cpp" -o first.o
expect 0 "" objcopy --redefine-sym first_plugin=second_plugin first.o second.o
for name in first second; do expect 0 "" "$2" -shared $name.o -o lib$name.so; done
expect 0 "" "${compile[@]}" "$root/tests/packaging/plugin_host.cpp" -L. -lfirst -lsecond -Wl,-rpath,"$scratch" -o host
expect 0 "the other communicator lives on: 1" "$1/coll-run" -n 2 ./host
