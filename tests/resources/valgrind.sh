#!/usr/bin/env bash
# usage: valgrind.sh BIN_DIRECTORY
# coll hands the kernel no uninitialized byte of its own headers or types, and leaks nothing.
source "$(dirname "$0")/../support/common.sh"
require valgrind
for transport in tcp shm; do
  COLL_TRANSPORT=$transport expect 0 "" "$1/coll-run" -n 3 \
    valgrind --quiet --error-exitcode=9 --leak-check=full "$1/padded"
done
# valgrind hides AVX-512. So on Zen 4 or later, rank 0 alone would prefer shorter messages.
# shellcheck disable=SC2016  # The rank's own shell expands them.
expect 0 "" "$1/coll-run" -n 3 \
  bash -c '((COLL_RANK != 0)) || set -- valgrind --quiet --tool=none "$@"; exec "$@"' - "$1/padded"
