#!/usr/bin/env bash
# usage: one_host.sh FOLDER MPIEXEC MPIFORT FAKE_CUDA
# Unchanged C++ and Fortran programs under libcoll-mpi.so, on one host.
tests=$(cd "$(dirname "$0")" && pwd)
source "$tests/../support/common.sh"
source "$tests/common.sh"
mpifort=$3 fake_cuda=$4
launch=(timeout 100 "$mpiexec")
! is_open_mpi || launch+=(--oversubscribe --bind-to none)
export I_MPI_PIN=off
cd "$scratch"

# job RANKS COMMAND...
job() { LD_PRELOAD=$library "${launch[@]}" -n "$@"; }
line_in() { grep -n 'the line' "$tests/$1" | cut -d: -f1; }

passes 2 job 2 "$app" every-type
for function in Barrier Allreduce Reduce Reduce_scatter Reduce_scatter_block Scan Exscan Bcast Gather Gatherv \
  Scatter Scatterv Allgather Allgatherv Alltoall Alltoallv; do
  reported MPI_$function '[0-9]{2,}' served
done
reported MPI_Allreduce 8 "passed on: a datatype has gaps, or differs between ranks"
lacks "lacks this operator|invalid"
passes 5 job 5 "$app" every-call

passes 4 job 4 "$app" communicators
reported MPI_Allreduce 23 served
reported MPI_Allreduce 4 "passed on: it is an intercommunicator"
passes 1 job 1 "$app" one-sum
passes 3 job 3 "$app" callback
reported MPI_Allreduce '1[2-6]' served
passes 2 job 2 "$app" thousands
# Those that are freed, the first 64 that are kept, and a busy one after 255 calls.
reported MPI_Allreduce $((2 * (1 + 3000 + 64 + 1000 - 255))) served
passes 2 job 2 "$app" threads
reported MPI_Allreduce 1440 served
passes 2 job 2 "$app" progress
reported MPI_Ibarrier 2 "passed on: coll does not replace this function"
passes 2 job 2 "$app" repeated
reported MPI_Bcast 64 "passed on: to time MPI against coll"
passes 3 job 3 env LD_PRELOAD="$library:$fake_cuda" "$app" device
for function in Allreduce Bcast; do
  reported MPI_$function 3 served
  reported MPI_$function 3 "passed on: a buffer may be in device memory"
done

is_diagnosed "rank 1 +all_reduce<float32, sum>\(count=5\) +at MPI_Allreduce in reduce_differing_counts \(erroneous.cpp:$(line_in erroneous.cpp)\)" \
  job 3 "$app" counts
is_diagnosed "rank 0 +all_gather<byte>\(count=10000\)" job 3 "$app" long-and-short
is_diagnosed "rank 1 .* left before its first call" job 3 "$app" skipped
is_diagnosed "finalize\(\) +at MPI_Finalize in main" job 3 "$app" extra
is_diagnosed "ranks disagree on" job 2 "$app" all-roots
passes 3 job 3 "$app" handled
# The packaged MPICHs themselves crash on some of these.
[[ $version == *HYDRA* ]] || passes 2 job 2 "$app" arguments

COLL_MPI_REPORT=" Off" passes 2 job 2 "$app" one-sum
lacks coll:
COLL_TIMEOUT=soon passes 2 job 2 "$app" one-sum
shows 'COLL_TIMEOUT is "soon"'
reported MPI_Allreduce 2 "passed on: coll could not start"
COLL_TRANSPORT=tcp passes 2 job 2 "$app" one-sum
reported MPI_Allreduce 2 "passed on: it crosses the network"

[[ $mpifort != /* || -z ${COLL_TEST_MPICH_FC:-} ]] || export MPICH_FC=$COLL_TEST_MPICH_FC
available "$mpifort" --version || exit 0
fortran=("$mpifort" -g -w -fallow-argument-mismatch "$tests/app.F90")
[[ $mpifort != /* ]] || fortran+=("-Wl,-rpath,${mpifort%/bin/*}/lib")
# PyPI's Intel MPI has its modules where its wrapper does not look.
[[ $version != *Intel* ]] || fortran+=("-I$I_MPI_ROOT/include/mpi/gfortran/12.4.0")
for interface in HEADER MODULE F08; do
  # Intel's mpi_f08 is for its own compiler.
  [[ $interface != F08 || $version != *Intel* ]] || continue
  expect 0 "" "${fortran[@]}" -DWITH_$interface -o preloaded
  passes 3 job 3 ./preloaded
  reported MPI_Allreduce 12 served
  reported MPI_Barrier 3 served
  is_diagnosed "rank 1 +all_reduce<float64, sum>\(count=2\) +at MPI_Allreduce in (MAIN__|app) \(app.F90:$(line_in app.F90)\)" \
    job 3 ./preloaded wrong
done
if is_open_mpi; then
  printf '%s\n' "include 'mpif.h'" "call MPI_Init(i)" "call MPI_Barrier(MPI_COMM_WORLD, i)" "call MPI_Finalize(i)" end >barrier.f90
  expect 0 "" "$mpifort" -fsecond-underscore barrier.f90 -o preloaded
  expect 0 "" job 2 ./preloaded
  reported MPI_Barrier 2 served
fi
expect 0 "" "${fortran[@]}" -DWITH_MODULE -L"$folder" -Wl,-rpath,"$folder",--as-needed -lcoll-mpi -o linked
passes 2 "${launch[@]}" -n 2 ./linked
reported all 12 served
