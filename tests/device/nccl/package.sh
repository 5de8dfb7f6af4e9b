#!/usr/bin/env bash
# usage: package.sh BUILD_FOLDER CUDA_FOLDER
# Installs libcoll-nccl.so, moves the prefix, and builds and runs a C program with it in every way.
source "$(dirname "$0")/../../support/common.sh"
source "$(dirname "$0")/../../support/bazel.sh"
here=$(cd "$(dirname "$0")" && pwd)
require pkg-config
require bazel
expect 0 "" cmake --install "$1" --prefix "$scratch/first"
prefix=$scratch/moved
mv "$scratch/first" "$prefix"
library=$(find "$prefix" -name libcoll-nccl.so -type f)
home=${library%.so} home=${home/%libcoll-nccl/coll-nccl}
cuda=$(dirname "$(find -L "$2/include" "$2/targets" -name cuda_runtime.h -print -quit 2>/dev/null)")
export CUDA_VISIBLE_DEVICES='' COLL_INTERFACE=lo
runs() { expect 0 "result 1: coll: rank 0 cannot use CUDA" "$@"; }

nm -D --defined-only --format=just-symbols "$library" | sort >"$scratch/exported"
! grep -v '^nccl[A-Z]' "$scratch/exported" || fail "it exports more than NCCL's names"
{
  grep -v '^#' "$here/pytorch_imports.txt"
  grep -oP '^(ncclResult_t|const char\*) \K\w+' "$prefix/include/coll-nccl/nccl.h"
} | sort -u | comm -23 - "$scratch/exported" >"$scratch/missing"
[[ ! -s $scratch/missing ]] || fail "it lacks: $(<"$scratch/missing")"

mkdir "$scratch/user"
cd "$scratch/user"
cp "$here/hello.c" .

cat >CMakeLists.txt <<'PROJECT'
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)
find_package(coll REQUIRED COMPONENTS nccl)
add_executable(hello hello.c)
target_link_libraries(hello PRIVATE coll::nccl)
PROJECT
expect 0 "" cmake -B by-cmake -Dcoll_ROOT="$prefix" -DCUDAToolkit_ROOT="$2"
expect 0 "" cmake --build by-cmake
runs by-cmake/hello

read -ra flags < <(PKG_CONFIG_PATH=$prefix/share/pkgconfig pkg-config --cflags --libs coll-nccl)
expect 0 "" cc hello.c "${flags[@]}" -o by-pkg-config
LD_LIBRARY_PATH=${library%/*} runs ./by-pkg-config

# As a Makefile does that is given NCCL_HOME.
expect 0 "" cc hello.c -I"$home/include" -isystem "$cuda" -L"$home/lib" -lnccl -o by-home
LD_LIBRARY_PATH=$home/lib runs ./by-home

# A program that was linked to another NCCL, here one that always fails.
printf 'int %s(void) { return 3; }\n' ncclGetUniqueId ncclCommInitRank ncclGetLastError >other.c
expect 0 "" cc -shared -fPIC other.c -Wl,-soname,libnccl.so.2 -o libnccl.so.2
expect 0 "" cc hello.c -I"$home/include" -isystem "$cuda" libnccl.so.2 -o by-other
LD_LIBRARY_PATH=. expect 1 "" ./by-other
runs env LD_LIBRARY_PATH=. LD_PRELOAD="$library" ./by-other
LD_LIBRARY_PATH=$home/lib runs ./by-other

write_workspace coll_nccl "$home"
cat >>WORKSPACE <<WORKSPACE
new_local_repository(name = 'cuda', path = '$cuda',
  build_file_content = "cc_library(name = 'cuda', hdrs = glob(['*.h', '*.hpp', 'crt/*']), includes = ['.'], visibility = ['//visibility:public'])")
WORKSPACE
echo "cc_binary(name = 'hello', srcs = ['hello.c'], deps = ['@coll_nccl//:nccl', '@cuda'])" >BUILD.bazel
build_with_bazel //:hello
runs bazel-bin/hello
