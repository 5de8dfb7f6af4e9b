#!/usr/bin/env bash
# usage: pictures.sh DRAW
# The pictures in docs/pictures are those that DRAW, built from docs/pictures/draw.cpp, draws.
source "$(dirname "$0")/../support/common.sh"
pictures=$(cd "$(dirname "$0")/../../docs/pictures" && pwd)

"$1" "$scratch"
diff --brief --exclude=draw.cpp "$pictures" "$scratch" ||
  fail "the manual's pictures are out of date; redraw them with: $1 $pictures"
