#!/usr/bin/env bash
# usage: docs.sh
# The documentation site builds; and it fails to, naming the cause, once a public name has no comment
# or a link is broken.
source "$(dirname "$0")/../support/common.sh"
cd "$(dirname "$0")/../.."
source tools/docs.sh
require doxygen
require cmark-gfm
require python3

mkdir "$scratch/clean"
tar -c --exclude=./.git --exclude='./build*' --exclude='./bazel-*' . | tar -x -C "$scratch/clean"

fresh_copy() {
  cd "$scratch"
  rm -rf planted
  cp -r clean planted
  cd planted
}

# reported TEXT...: each is in what the last build printed.
reported() {
  local text
  for text; do
    grep -qF -- "$text" "$scratch/output" || { cat "$scratch/output" >&2 && fail "not reported: $text"; }
  done
}

fresh_copy
expect 0 "The site is in build/docs" build_docs
grep -qF "$(library_version)" build/docs/index.html || fail "the front page lacks the version"
for name in all_reduce no_rank fold device_communicator COLL_POLICY; do
  grep -qF "['$name'," build/docs/search/all_*.js || fail "search does not find $name"
done
! grep -F -e "['detail'," -e "['host_executor'," build/docs/search/all_*.js || fail "search finds coll::detail"

fresh_copy
cat >include/coll/planted.hpp <<'CODE'
#define COLL_BARE_MACRO 1
namespace coll {
void bare_function();
struct bare_class {};
template <class T>
concept bare_concept = true;
/// Described.
struct described {
  int bare_member;
};
/// Described.
enum class kind { bare_enumerator };
}  // namespace coll
CODE
expect 1 "planted.hpp:3: bare_function is not documented" build_docs
reported {COLL_BARE_MACRO,bare_class,bare_concept,bare_member,bare_enumerator}" is not documented"

fresh_copy
sed -i '/@param root /d' include/coll/broadcast.hpp
expect 1 "parameter 'root'" build_docs

fresh_copy
cat >docs/planted.md <<'TEXT'
# Planted

[A page](no-page.md), [a heading](../README.md#no-heading), [a file](../examples/no-file.cpp),
[a line](../tools/dev#L99999) and ![a picture](no-picture.svg).
TEXT
expect 1 "docs/planted.md: broken link no-page.md" build_docs
reported "broken link "{../README.md#no-heading,../examples/no-file.cpp,../tools/dev#L99999,no-picture.svg}

# A link in a comment exists only in the site.
fresh_copy
sed -i 's|^/// The counterpart is .MPI_Barrier.\.|& See [this](index.html#no-anchor).|' include/coll/barrier.hpp
expect 1 "broken link index.html#no-anchor" build_docs
