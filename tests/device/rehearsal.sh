#!/usr/bin/env bash
# usage: rehearsal.sh FOLDER [full]
# Runs gpu-check's three commands on the stand-in, and then with faults planted in it. Unless it is
# full, only a few steps of each are run.
source "$(dirname "$0")/../support/common.sh"
cp -rs "$(realpath "$1")" "$scratch/folder"
run=$scratch/folder/run
cd "$scratch"

# bring_nccl PREFIX: a library that passes its calls on to the benchmark's own copy of coll's NCCL
# interface. PREFIX goes before the call of ncclCommInitRank, and may make that fail.
bring_nccl() {
  local arguments='a, b, c, d, e, f, g'
  {
    echo '#include <dlfcn.h>'
    echo '#include <stdio.h>'
    echo 'typedef struct { char bytes[128]; } id; typedef long word;'
    echo '#define OWN(name) ((__typeof__(name)*)dlsym(RTLD_DEFAULT, #name))'
    echo "int ncclGetUniqueId(id* a) { return OWN(ncclGetUniqueId)(a); }"
    echo "int ncclCommInitRank(word a, int b, id c, int d) { return $1 OWN(ncclCommInitRank)(a, b, c, d); }"
    echo "int ncclAllReduce(word ${arguments//, /, word }) { return OWN(ncclAllReduce)($arguments); }"
  } | cc -D_GNU_SOURCE -shared -fPIC -x c - -o peer.so
  gzip <peer.so >folder/libnccl.so.2.gz
}
bring_nccl ""

# It has no GPU to watch, so it only runs the program, or finds fault with it.
mkdir bin
cat >bin/compute-sanitizer <<'SCRIPT'
#!/usr/bin/env bash
[[ $2 != "${FAULTY_TOOL:-}" ]] || { echo "========= Invalid __global__ read of size 16 bytes" && exit 9; }
exec "${@:9}"
SCRIPT
chmod +x bin/compute-sanitizer
export PATH=$scratch/bin:$PATH

# rehearse STATUS TEXT COMMAND: it leaves one archive, and a summary that fits a screen.
rehearse() {
  rm -rf out
  expect "$1" "$2" "$run" "$3" out
  [[ $(ls out) == "coll-$3.tar.gz" ]] || fail "the results are not one archive: $(ls out)"
  tar -xzOf "out/coll-$3.tar.gz" "coll-$3/summary.txt" >summary
  grep -q "CPU stand-in, not a GPU\|no NVIDIA driver" summary || fail "the summary does not name the machine"
  (($(wc -l <summary) <= 40 && $(wc -L <summary) <= 120)) || fail "too large a summary: $(<summary)"
}
says() { grep -Eq "$1" summary || fail "the summary lacks \"$1\": $(<summary)"; }

if [[ ${2:-} == full ]]; then
  for command in check sweep soak; do
    COLL_CHECK_LARGEST=$((4 << 20)) rehearse 0 " 0 failed, 0 timed out, 0 not run" $command
    cat summary
  done
fi

few='^probe: (IPC|a kernel.s fault)|send_recv serves.*processes|misuse and'
export COLL_CHECK_ONLY=$few
rehearse 0 "4 passed, 0 failed" check
STAND_IN_FAULT=ipc_loses_writes rehearse 1 "2 passed, 2 failed" check
says "the mapping shows other memory"
says "wrong route: rank 0 reaches rank 1 through the proxy"
STAND_IN_FAULT=forgets_faults COLL_CHECK_ONLY="kernel.s fault" rehearse 1 "cudaEventQuery went on succeeding" check
STAND_IN_FAULT=no_driver rehearse 1 "0 passed, 4 failed" check
STAND_IN_FAULT=hangs COLL_CHECK_SECONDS=3 COLL_CHECK_ONLY="^probe: a (line|new stream never)" \
  rehearse 1 "1 timed out, 1 not run" check
says "Go on with: COLL_CHECK_FROM=[0-9]+ run check"
COLL_CHECK_ONLY="nothing is called this" rehearse 1 "0 passed" check

export COLL_CHECK_ONLY="on 2 ranks" COLL_CHECK_LARGEST=1024
rehearse 0 "5 passed, 0 failed" sweep
says '^ +1 KiB \| +[0-9.]+ +[0-9.]+ +[0-9]+ +[0-9.]+ \|'
says "6 us at 1 KiB +MISSED in 1 of 1"
says "ahead of NCCL +(MISSED in [0-9]+ of|met in all) 5"
bring_nccl 'puts("3f2a9c1b7d10:41:57 [0] init.cc:943 NCCL WARN Duplicate GPU detected : rank 0") ? 5 :'
COLL_CHECK_ONLY="(default|NCCL) on 2" rehearse 0 "NCCL stopped on 2 ranks: coll-gpu-bench: ncclCommInitRank returned 5" sweep
says "ahead of NCCL +not measured"
STAND_IN_FAULT=corrupts_copies COLL_CHECK_ONLY="default on 2" COLL_CHECK_LARGEST=4096 rehearse 1 "wrong sums" sweep

bring_nccl ""
STAND_IN_FAULT=corrupts_copies COLL_CHECK_ONLY="NCCL on 2" COLL_CHECK_LARGEST=4096 rehearse 1 "coll beside NCCL" sweep

# The verdicts, on figures that are made up.
printf '%s\n' "default 2 64 1024 5.9 5.9 3 2" "default 2 64 67108864 200 100 100 86" "default 4 32 67108864 400 200 200 168" \
  "nccl 2 64 1024 5.9 5.9 3 2 2.5" "lines 2 64 1024 5" "no-lines 2 64 1024 6" "lines 2 64 4096 8" "no-lines 2 64 4096 7" \
  "blocks 2 8 1048576 0 30" "blocks 2 16 1048576 0 20" "blocks 2 32 1048576 0 25" | awk -f "${run%/*}/sweep.awk" >summary
says "1 KiB +met in all 1"
says "registered buffers MISSED in 1 of 2"
says "ahead of NCCL +met in all 1"
says "lines up to 1 KiB; best blocks: 16 at 1 MiB"

export COLL_CHECK_ONLY="soak: 3 proc|(mem|race)check: 1" COLL_CHECK_SECONDS=8
rehearse 0 "3 passed, 0 failed" soak
says "soak: 3 processes: [0-9]+ laps"
STAND_IN_FAULT=corrupts_copies FAULTY_TOOL=racecheck COLL_CHECK_ONLY="soak: 3 proc|racecheck: 1" rehearse 1 "0 passed, 2 failed" soak
says "Invalid __global__ read"
