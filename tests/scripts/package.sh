#!/usr/bin/env bash
# usage: package.sh BIN_DIRECTORY WAY [CMAKE_OPTION...]
# Builds a user's project with coll in one of the ways below, and runs it on 2 ranks.
source "$(dirname "$0")/common.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
run=$1/coll-run way=$2 program=$scratch/user/hello
options=("${@:3}")
moved="$scratch/moved prefix"
mkdir "$scratch/user"

configure() { expect 0 "" cmake -S "$root" -B "$scratch/coll" "${options[@]}" "$@"; }

install_and_move() {
  configure
  expect 0 "" cmake --install "$scratch/coll" --prefix "$scratch/first"
  [[ ! -e $scratch/coll/tests ]] || fail "the tests were configured"
  [[ $(ls "$scratch/first/include") == coll ]] || fail "headers went straight into include/"
  mv "$scratch/first" "$moved"
  rm -r "$scratch/coll"
  ! grep -rF -e "$root/" -e "$scratch" "$moved" || fail "an absolute path"
}

build_with_cmake() {
  expect 0 "" cmake -S "$root/tests/package" -B "$scratch/user" "$1" "${options[@]}"
  expect 0 "" cmake --build "$scratch/user"
}

compile() { expect 0 "" "${CXX:-c++}" -std=c++20 "$root/examples/hello.cpp" "$@" -o "$program"; }

copy_sources() {
  mkdir "$scratch/source"
  cp -r "$root"/{CMakeLists.txt,cmake,include,BUILD.bazel,MODULE.bazel,WORKSPACE} "$scratch/source"
}

# forward_rules LANGUAGE RULE...
forward_rules() {
  local rule
  mkdir -p "$scratch/$1/$1"
  touch "$scratch/$1/WORKSPACE" "$scratch/$1/$1/BUILD"
  for rule in "${@:2}"; do
    echo "def $1_$rule(**given): native.$1_$rule(**given)"
  done >"$scratch/$1/$1/defs.bzl"
}

case $way in
  missing)
    install_and_move
    for project in "$root" "$root/tests/package"; do
      rm -rf "$scratch/user"
      without=(cmake -S "$project" -B "$scratch/user" -Dcoll_ROOT="$moved" "${options[@]}")
      expect 1 nlohmann-json3-dev "${without[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON
      expect 1 libboost-dev "${without[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_Boost=ON \
        -DBoost_INCLUDE_DIR="$scratch" -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=OFF
    done
    exit
    ;;
  installed | cuda)
    install_and_move
    build_with_cmake -Dcoll_ROOT="$moved"
    ;;
  fetched) # This is add_subdirectory too.
    require git
    copy_sources
    git -C "$scratch/source" init --quiet --initial-branch main
    git -C "$scratch/source" add .
    git -C "$scratch/source" -c user.name=test -c user.email=test@example.invalid commit --quiet -m test
    build_with_cmake -DCOLL_URL="file://$scratch/source"
    ;;
  archive)
    configure -DCOLL_BUILD_TOOLS=OFF
    expect 0 "" cpack --config "$scratch/coll/CPackConfig.cmake" -B "$scratch/packed"
    mkdir "$moved"
    tar -xzf "$scratch"/packed/coll-*.tar.gz --strip-components 1 -C "$moved"
    rm -r "$scratch/coll" "$scratch/packed"
    build_with_cmake -Dcoll_ROOT="$moved"
    ;;
  pkg-config)
    require pkg-config
    install_and_move
    # shellcheck disable=SC2162 # It escapes the blank in the path.
    read -a flags < <(PKG_CONFIG_PATH=$moved/share/pkgconfig pkg-config --cflags --libs 'coll >= 0.1')
    compile "${flags[@]}"
    ;;
  bare) compile -I"$root/include" ;;
  bazel)
    require bazel
    copy_sources
    cd "$scratch/user"
    cp "$root/examples/hello.cpp" .
    # Bazel would download these two, which for version 4 only forward to its built-in rules.
    forward_rules cc library binary test import proto_library toolchain toolchain_suite
    forward_rules java library binary import runtime toolchain
    printf "local_repository(name = '%s', path = '%s')\n" coll "$scratch/source" \
      rules_cc "$scratch/cc" rules_java "$scratch/java" >WORKSPACE
    echo "cc_binary(name = 'hello', srcs = ['hello.cpp'], deps = ['@coll'])" >BUILD.bazel
    expect 0 "" bazel --batch --output_user_root="$scratch/bazel" build --cxxopt=-std=c++20 \
      --experimental_repository_disable_download //:hello
    program=$PWD/bazel-bin/hello
    chmod -R u+w "$scratch/bazel"
    ;;
  *) fail "there is no way called $way" ;;
esac

if [[ $way == cuda ]]; then
  # With the real runtime and no GPU to be seen, the program says why and carries on on the host.
  export CUDA_VISIBLE_DEVICES=
  expect 0 "ranks 0-1 cannot use CUDA: no " "$run" -n 2 "$scratch/user/gpu_norm"
  grep -q "norm on the host: 96" "$scratch/output" || fail "no result from the host"
else
  expect 0 "sum of ranks: 1" "$run" -n 2 "$program"
fi
