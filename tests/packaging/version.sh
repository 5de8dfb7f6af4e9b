#!/usr/bin/env bash
# usage: version.sh COMPILER CMAKE_PACKAGE_VERSION
# Bazel cannot read the version from the header, as CMake and the Python package do.
source "$(dirname "$0")/../support/common.sh"
cd "$(dirname "$0")/../.."

version=$("$1" -E -P -include include/coll/version.hpp -x c++ - \
  <<<'COLL_VERSION_MAJOR COLL_VERSION_MINOR COLL_VERSION_PATCH' | xargs | tr ' ' .)
[[ $2 == "$version" ]] || fail "the header says $version, and CMake $2"
for file in MODULE.bazel docs/building.md; do
  grep -qF "version = \"$version\"" $file || fail "$file does not say $version"
done
