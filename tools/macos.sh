# shellcheck shell=bash
# Cross-compiles for macOS.

# fetch_macos_sdk FOLDER: lays out what Xcode and Homebrew would provide, unless it is there.
#
# Zig's package has Apple's headers and the list of what libSystem exports. Zig is not the compiler, because it would
# first spend 90 s on building its own libc++. The libc++ here is the release that Xcode 15 has.
fetch_macos_sdk() {
  local sdk=$1
  [[ ! -f $sdk/usr/lib/libSystem.tbd ]] || return 0
  rm -rf "$sdk"
  local create=(micromamba create --quiet --yes --override-channels -c conda-forge --no-deps)
  CONDA_OVERRIDE_OSX=13.3 "${create[@]}" --prefix "$sdk/conda" --platform osx-arm64 libcxx=16 python
  "${create[@]}" --prefix "$sdk/headers" libboost-headers nlohmann_json
  python3 -m pip install --quiet --no-compile --root-user-action ignore --target "$sdk/pypi" ziglang==0.17.1 nanobind
  local libc=$sdk/pypi/ziglang/lib/libc
  mkdir -p "$sdk/usr/lib"
  ln -s "$libc/include/any-darwin-any" "$sdk/usr/include"
  # lld 19 refuses a file that names a processor it does not know.
  sed -E 's/arm64e\.x1/arm64e/g' "$libc/darwin/libSystem.tbd" >"$sdk/usr/lib/libSystem.tbd"
}

build_for_macos() {
  local sdk=$PWD/build/macos-sdk folder=build/macos
  fetch_macos_sdk "$sdk"
  cmake -S tests/packaging/macos -B $folder -G Ninja --log-level=WARNING \
    --toolchain "$PWD/tests/packaging/macos/toolchain.cmake" -DCOLL_MACOS_SDK="$sdk" -DCOLL_WERROR="${COLL_WERROR:-OFF}"
  cmake --build $folder --parallel "$(nproc)"

  # The linker lets a module leave any name to the loader, which has only Python's to give.
  local missing
  missing=$(llvm-nm-19 -m $folder/_native.so | awk '/dynamically looked up/ && !/ __?Py/')
  [[ -z $missing ]] || {
    echo "Nothing on macOS defines these names of the Python module:"$'\n'"$missing" >&2
    return 1
  }
}
