#!/usr/bin/env bash
# usage: examples.sh BIN_DIRECTORY COMPILER COMPILED_LIBRARY
# Builds the examples of release 0.1 against today's headers, and runs them. Each checks its own
# answer. The copies in 0.1/ are never edited.
source "$(dirname "$0")/../support/common.sh"
cd "$(dirname "$0")/../.."
run=("$1/coll-run" -n 3) library=$3
examples=tests/compatibility/0.1/examples
flags=(-std=c++20 -Iinclude -Wall -Wextra -Werror)
compiled=("${flags[@]}" -DCOLL_SEPARATE_COMPILATION)
export COLL_TIMEOUT=60 TMPDIR=$scratch

# One is built header-only, as at that release. The rest link the library, which saves minutes.
expect 0 "" "$2" "${flags[@]}" $examples/hello.cpp -o "$scratch/hello"
for name in conjugate_gradients sample_sort data_parallel_sgd custom_operator custom_policy \
  custom_transport survive_a_loss; do
  expect 0 "" "$2" "${compiled[@]}" $examples/$name.cpp "$library" -o "$scratch/$name"
done

expect 0 "sum of ranks: 3" "${run[@]}" "$scratch/hello"
expect 0 "relative error" "${run[@]}" "$scratch/conjugate_gradients"
expect 0 "sorted" "${run[@]}" "$scratch/sample_sort"
expect 0 "serial run" "${run[@]}" "$scratch/data_parallel_sgd"
expect 0 "variance" "${run[@]}" "$scratch/custom_operator"
expect 0 "is right" "${run[@]}" "$scratch/custom_policy"
expect 0 "" "${run[@]}" "$scratch/custom_transport" "$scratch"
expect 0 "the total on 2 ranks is right" "${run[@]}" --keep-going "$scratch/survive_a_loss" 1

if available command -v mpicxx.mpich; then
  expect 0 "" mpicxx.mpich "${compiled[@]}" $examples/mpi_transport.cpp "$library" -o "$scratch/mpi_transport"
  UCX_TLS=self,sm expect 0 "right over MPI" timeout 120 mpiexec.mpich -n 2 "$scratch/mpi_transport"
fi

if available command -v nvcc; then
  expect 0 "" "$2" "${compiled[@]}" -c $examples/gpu_norm/main.cpp -o "$scratch/main.o"
  expect 0 "" nvcc -std=c++20 -Iinclude -DCOLL_SEPARATE_COMPILATION -arch=compute_80 -ccbin "$2" \
    $examples/gpu_norm/norm.cu "$scratch/main.o" "$library" -o "$scratch/gpu_norm"
  CUDA_VISIBLE_DEVICES='' expect 0 "norm on the host: 96" "$1/coll-run" -n 2 "$scratch/gpu_norm"
fi
