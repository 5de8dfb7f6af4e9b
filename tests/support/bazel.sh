# shellcheck shell=bash disable=SC2154 # common.sh sets $scratch.
# Builds a user's project with Bazel 4, and downloads nothing.

# forward_rules LANGUAGE RULE...
forward_rules() {
  local rule
  mkdir -p "$scratch/$1/$1"
  touch "$scratch/$1/WORKSPACE" "$scratch/$1/$1/BUILD"
  for rule in "${@:2}"; do
    echo "def $1_$rule(**given): native.$1_$rule(**given)"
  done >"$scratch/$1/$1/defs.bzl"
}

# write_workspace NAME FOLDER: in the current folder, with that repository.
write_workspace() {
  # Bazel would download these two, which for version 4 only forward to its built-in rules.
  forward_rules cc library binary test import proto_library toolchain toolchain_suite
  forward_rules java library binary import runtime toolchain
  printf "local_repository(name = '%s', path = '%s')\n" "$1" "$2" \
    rules_cc "$scratch/cc" rules_java "$scratch/java" >WORKSPACE
}

build_with_bazel() {
  expect 0 "" bazel --batch --output_user_root="$scratch/bazel" build \
    --experimental_repository_disable_download "$@"
  chmod -R u+w "$scratch/bazel"
}
