#!/usr/bin/env bash
# usage: package.sh BIN_DIRECTORY WAY [CMAKE_OPTION...]
# Builds a user's project with coll in one of the ways below, and runs it on 2 ranks. The ways that
# have a compiled mode build a second program in that.
source "$(dirname "$0")/../support/common.sh"
source "$(dirname "$0")/../support/bazel.sh"
root=$(cd "$(dirname "$0")/../.." && pwd)
run=$1/coll-run way=$2 programs=("$scratch/user/hello")
options=("${@:3}")
moved="$scratch/moved prefix"
mkdir "$scratch/user"

configure() { expect 0 "" cmake -S "$root" -B "$scratch/coll" "${options[@]}" "$@"; }

# install_and_move [TARGET]: installs with nothing built, or only that.
install_and_move() {
  configure ${1:+-DCMAKE_BUILD_TYPE=None}
  (($# == 0)) || expect 0 "" cmake --build "$scratch/coll" --target "$1"
  expect 0 "" cmake --install "$scratch/coll" --prefix "$scratch/first"
  [[ ! -e $scratch/coll/tests ]] || fail "the tests were configured"
  [[ $(ls "$scratch/first/include") == coll ]] || fail "headers went straight into include/"
  mv "$scratch/first" "$moved"
  rm -r "$scratch/coll"
  ! grep -rIF -e "$root/" -e "$scratch" "$moved" || fail "an absolute path"
}

build_with_cmake() {
  expect 0 "" cmake -S "$root/tests/packaging/user_project" -B "$scratch/user" "$1" "${options[@]}"
  expect 0 "" cmake --build "$scratch/user"
  [[ -z $(find "$scratch/user" -name 'libcoll*') ]] || fail "the library was built unasked"
}

build_compiled_with_cmake() {
  expect 0 "" cmake --build "$scratch/user" --target hello-compiled
  programs+=("$scratch/user/hello-compiled")
}

# compile NAME FLAG...
compile() { expect 0 "" "${CXX:-c++}" -std=c++20 "$root/examples/hello.cpp" "${@:2}" -o "$scratch/user/$1"; }

copy_sources() {
  mkdir "$scratch/source"
  cp -r "$root"/{CMakeLists.txt,bench,cmake,include,src,BUILD.bazel,MODULE.bazel,WORKSPACE} "$scratch/source"
}

case $way in
  missing)
    install_and_move
    for project in "$root" "$root/tests/packaging/user_project"; do
      rm -rf "$scratch/user"
      without=(cmake -S "$project" -B "$scratch/user" -Dcoll_ROOT="$moved" "${options[@]}")
      expect 1 nlohmann-json3-dev "${without[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=ON
      expect 1 libboost-dev "${without[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_Boost=ON \
        -DBoost_INCLUDE_DIR="$scratch" -DCMAKE_DISABLE_FIND_PACKAGE_nlohmann_json=OFF
    done
    rm -rf "$scratch/user"
    without=(cmake -S "$root" -B "$scratch/user" "${options[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_ucx=ON)
    expect 0 "" "${without[@]}"
    expect 1 libucx-dev "${without[@]}" -DCOLL_WITH_UCX=ON
    exit
    ;;
  installed | cuda)
    install_and_move
    build_with_cmake -Dcoll_ROOT="$moved"
    if [[ $way == installed ]]; then
      build_compiled_with_cmake
      expect 0 "" cmake --build "$scratch/user" --target race
      expect 0 " torus " "$run" -n 2 "$scratch/user/race" -A torus -b 8 -e 8
      over_ucx=(env COLL_TRANSPORT=ucx UCX_TLS=tcp UCX_NET_DEVICES=lo "$run" -n 2)
      expect 1 "not linked with coll::ucx" "${over_ucx[@]}" "$scratch/user/hello-compiled"
      if available pkg-config --exists ucx; then
        expect 0 "" cmake --build "$scratch/user" --target hello-ucx
        expect 0 "sum of ranks: 1" "${over_ucx[@]}" "$scratch/user/hello-ucx"
      fi
    fi
    ;;
  fetched) # This is add_subdirectory too.
    require git
    copy_sources
    git -C "$scratch/source" init --quiet --initial-branch main
    git -C "$scratch/source" add .
    git -C "$scratch/source" -c user.name=test -c user.email=test@example.invalid commit --quiet -m test
    build_with_cmake -DCOLL_URL="file://$scratch/source"
    build_compiled_with_cmake
    ;;
  archive)
    configure -DCOLL_BUILD_TOOLS=OFF -DCOLL_BUILD_C=OFF
    expect 0 "" cpack --config "$scratch/coll/CPackConfig.cmake" -B "$scratch/packed"
    mkdir "$moved"
    tar -xzf "$scratch"/packed/coll-*.tar.gz --strip-components 1 -C "$moved"
    rm -r "$scratch/coll" "$scratch/packed"
    build_with_cmake -Dcoll_ROOT="$moved"
    ;;
  pkg-config)
    require pkg-config
    install_and_move coll-compiled
    for package in coll coll-compiled; do
      # shellcheck disable=SC2162 # It escapes the blank in the path.
      read -a flags < <(PKG_CONFIG_PATH=$moved/share/pkgconfig pkg-config --cflags --libs "$package >= 0.1")
      compile "hello${package#coll}" "${flags[@]}"
    done
    programs+=("$scratch/user/hello-compiled")
    ;;
  bare) compile hello -I"$root/include" ;;
  bazel)
    require bazel
    copy_sources
    cd "$scratch/user"
    cp "$root/examples/hello.cpp" .
    write_workspace coll "$scratch/source"
    printf "cc_binary(name = '%s', srcs = ['hello.cpp'], deps = ['%s'])\n" \
      hello @coll hello-compiled @coll//:compiled >BUILD.bazel
    build_with_bazel --cxxopt=-std=c++20 //:all
    programs=("$PWD"/bazel-bin/hello{,-compiled})
    ;;
  *) fail "there is no way called $way" ;;
esac

if [[ $way == cuda ]]; then
  # With the real runtime and no GPU to be seen, the program says why and carries on on the host.
  export CUDA_VISIBLE_DEVICES=
  expect 0 "ranks 0-1 cannot use CUDA: no " "$run" -n 2 "$scratch/user/gpu_norm"
  grep -q "norm on the host: 96" "$scratch/output" || fail "no result from the host"
else
  for program in "${programs[@]}"; do expect 0 "sum of ranks: 1" "$run" -n 2 "$program"; done
fi
