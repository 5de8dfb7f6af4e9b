# shellcheck shell=bash
# Builds the documentation site in build/docs: the Markdown pages, and the reference from the
# headers' comments. It fails on a public name that has no comment, and on a broken link.

# The headers that declare something outside coll::detail, wherever they are; and a policy's verbs.
public_headers() {
  {
    find include/coll include/detail/schedule/primitives.hpp -type f
    grep -rlP '^namespace coll\b(?!::detail)|^#\s*define COLL_(?!DETAIL_)' include
  } | sort -u
}

library_version() {
  local part
  for part in MAJOR MINOR PATCH; do
    grep -oP "^#define COLL_VERSION_$part \K\d+" include/coll/version.hpp
  done | paste -sd.
}

# Every step runs, so that one run reports all that is wrong.
build_docs() {
  local site=build/docs work=build/docs-work version status=0
  version=$(library_version) || return
  rm -rf $site $work
  mkdir -p $site $work
  python3 tools/docs/pages.py $work $site || status=1
  DOCS_VERSION=$version DOCS_HEADERS=$(public_headers | xargs) doxygen docs/Doxyfile || status=1
  python3 tools/docs/check.py $work/xml $site || status=1
  ((status == 0)) || return $status
  echo "The site is in $site. Open $site/index.html in a browser."
}
