#!/usr/bin/env bash
# usage: valgrind.sh BIN_DIRECTORY
# coll hands the kernel no uninitialized byte of its own headers or types, and leaks nothing.
source "$(dirname "$0")/../support/common.sh"
require valgrind
for transport in tcp shm; do
  COLL_TRANSPORT=$transport expect 0 "" "$1/coll-run" -n 3 \
    valgrind --quiet --error-exitcode=9 --leak-check=full "$1/padded"
done
