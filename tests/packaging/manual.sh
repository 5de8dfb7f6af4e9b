#!/usr/bin/env bash
# usage: manual.sh COMPILER
# Compiles every C++ block of the README and the manual. A block may be a program, definitions, or
# statements, which can use the names in manual_context.hpp.
source "$(dirname "$0")/../support/common.sh"
source "$(dirname "$0")/../support/toolkit.sh"
cd "$(dirname "$0")/../.."
require mpicxx.mpich
flags=(-std=c++20 -fsyntax-only -Iinclude -Itests/packaging -Iexamples -DMPICH_SKIP_MPICXX
  -DCOLL_SEPARATE_COMPILATION  -isystem "$(mpicxx.mpich -show | grep -oP -m1 -- "-I\K\S+")")
has_cuda=0
if available command -v nvcc; then
  read -ra cuda < <(stand_in_flags)
  flags+=("${cuda[@]}" -include stand_in.hpp) has_cuda=1
fi

awk -v includes="$scratch/includes.hpp" -v has_cuda=$has_cuda '
  /^```cpp$/ { inside = 1; start = FNR + 1; text = ""; headers = ""; next }
  inside && /^#include/ { headers = headers $0 "\n"; text = text "\n"; next }
  inside && !/^```$/ { text = text $0 "\n"; next }
  inside {
    inside = 0
    if (!has_cuda && text ~ /gpu\.on/) next
    printf "%s", headers > includes
    number++
    if (text ~ /(^|\n)int main/) { opening = "namespace block_" number " {"; if (text !~ /return coll::/) sub(/int main/, "void main", text); gsub(/return [01];/, "return;", text) }
    else if (text ~ /^\n*struct/) opening = "extern \"C++\" {"
    else opening = "void block_" number "() {"
    printf "%s\n#line %d \"%s\"\n%s}\n", opening, start, FILENAME, text
  }' README.md docs/*.md >"$scratch/blocks.cpp"

(($(grep -c '^#line' "$scratch/blocks.cpp") >= 15)) || fail "the blocks were not found"
"$1" "${flags[@]}" -include "$scratch/includes.hpp" -include manual_context.hpp "$scratch/blocks.cpp"
