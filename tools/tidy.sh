# shellcheck shell=bash
# Runs clang-tidy on every source. Most of its time goes on the headers, so it reads the sources in
# a few batches. The analyzer follows the files that one named UnifiedSource includes.

source tests/support/toolkit.sh

# batch FILE...: one source that includes them all. A program's gets a namespace of its own.
batch() {
  local file number=0
  echo '// NOLINTBEGIN(bugprone-suspicious-include,readability-duplicate-include)'
  for file; do
    if ! grep -q '^int main' "$file"; then
      echo "#include \"$PWD/$file\""
      continue
    fi
    sed -n -e '/^#include </p' -e "s|^#include \"|&$PWD/$(dirname "$file")/|p" "$file"
    printf 'namespace program_%d {\n' $((++number))
    sed -n 's/^namespace \([a-z_]\+\) {$/namespace \1 { using namespace ::\1; }/p' "$file"
    printf '#include "%s"\n}\n' "$PWD/$file"
  done
  echo '// NOLINTEND(bugprone-suspicious-include,readability-duplicate-include)'
}

tidy() {
  local folder=build/lint host device nccl programs stand_in mpi
  mkdir -p $folder
  mapfile -t host < <(sources | grep -E '^tests/(support/.*|.*_test)\.cpp$' | grep -v -e catch2_main)
  mapfile -t device < <(sources | grep -E '\.cu$|^examples/gpu_norm/.*\.cpp$' | grep -v -e ^src/ -e ^python/ -e /nccl/)
  mapfile -t nccl < <(sources | grep -E '^(src|python)/.*\.cu$|/nccl/.*\.(cu|cpp)$')
  mapfile -t stand_in < <(sources | grep -E '^tests/device/stand_in/.*\.cpp$')
  host=(tests/support/catch2_main.cpp "${host[@]}")
  mapfile -t programs < <(sources | grep -E '\.cpp$' | grep -v -e ^python/ -e ^src/mpi/ |
    grep -vxF -f <(printf '%s\n' "${host[@]}" "${device[@]}" "${nccl[@]}" "${stand_in[@]}"))
  batch "${host[@]}" >$folder/UnifiedSource-host.cpp
  batch "${programs[@]}" >$folder/UnifiedSource-programs.cpp
  batch include/detail/os/*.hpp tools/coll-run/main.cpp >$folder/UnifiedSource-posix.cpp
  batch src/mpi/*.cpp >$folder/UnifiedSource-mpi.cpp
  batch "${device[@]}" >$folder/UnifiedSource-device.cpp
  batch "${nccl[@]}" >$folder/UnifiedSource-nccl.cpp

  mpi=$(mpicxx.mpich -show | grep -oP -m1 -- "-I\K\S+")
  local flags="-- -std=c++20 -Iinclude -DCOLL_CATCH_VERSION=2"
  {
    echo "$folder/UnifiedSource-host.cpp $flags -DCOLL_SEPARATE_COMPILATION"
    echo "$folder/UnifiedSource-programs.cpp $flags -isystem $mpi"
    echo "$folder/UnifiedSource-mpi.cpp $flags -isystem $mpi -Isrc -DCOLL_SEPARATE_COMPILATION"
    echo "$folder/UnifiedSource-posix.cpp $flags -DCOLL_PORTABLE_POSIX"
    printf "%s -- -std=c99 -Iinclude\n" examples/*.c
    if has_command nvcc || [[ -n ${COLL_TEST_NO_SKIPS:-} ]]; then
      flags+=" $(stand_in_flags)"
      echo "$folder/UnifiedSource-device.cpp $flags -include stand_in.hpp -DCOLL_SEPARATE_COMPILATION" \
        -DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP
      echo "$folder/UnifiedSource-nccl.cpp $flags -include stand_in.hpp -Isrc -Isrc/nccl/include -DCOLL_SEPARATE_COMPILATION"
      printf "%s $flags\n" "${stand_in[@]}"
    fi
  } | xargs -P "$(nproc)" -L 1 clang-tidy-19 --quiet
}

# tidy_python PYTHON: the native modules, with that Python's headers and nanobind's.
tidy_python() {
  local python nanobind
  python=$("$1" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  nanobind=$("$1" -m nanobind --include_dir)
  mkdir -p build/lint
  batch python/{native,cuda}/*.cpp >build/lint/UnifiedSource-python.cpp
  clang-tidy-19 --quiet build/lint/UnifiedSource-python.cpp -- -std=c++20 -Iinclude -Isrc \
    -isystem "$python" -isystem "$nanobind"
}
