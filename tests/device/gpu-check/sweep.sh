# shellcheck shell=bash disable=SC2154 # `run` sets the variables.
# Times all-reduce with coll's defaults first, then beside NCCL, and then with each setting changed.
# COLL_CHECK_LARGEST limits the sizes, in bytes.

# sizes FIRST LAST: by powers of 4.
sizes() {
  local size
  for ((size = $1; size <= $2 && size <= ${COLL_CHECK_LARGEST:-$2}; size *= 4)); do echo $size; done
}

# keep_rows LABEL LOG: only the benchmark's rows of numbers, and none of NCCL's warnings.
keep_rows() { sed -En "s/^( +[0-9.]+){7,8}$/$1 &/p" "$2" >>"$logs/times.txt"; }

# measure SECONDS LABEL RANKS OPTION...: the sizes are on the standard input.
measure() {
  local list
  mapfile -t list
  ((${#list[@]} > 0)) || return
  step "$1" "$2 on $3 ranks" "$here/coll-gpu-bench" "${@:4}" "$3" "${list[@]}"
  [[ ! -e $log ]] || keep_rows "$2" "$log"
}

# The copy that came along, or else the machine's own, or else PyTorch's.
find_nccl() {
  if [[ -e $here/libnccl.so.2.gz ]]; then
    gunzip -c "$here/libnccl.so.2.gz" >"$work/libnccl.so.2" && echo "$work"
  else
    timeout 20 python3 -c 'import nvidia.nccl as n; print(list(n.__path__)[0] + "/lib")' 2>/dev/null
  fi
}

run_steps() {
  local ranks blocks nccl status cause largest=$((1 << 30))
  : >"$logs/times.txt"
  for ranks in 2 4 8; do measure 40 default $ranks < <(echo 8 && sizes 16 $largest); done

  # Before 2.30, NCCL refuses ranks that share a GPU. That is no failure of coll's.
  nccl=$(find_nccl)
  local with_nccl=(env NCCL_MULTI_RANK_GPU_ENABLE=1 NCCL_DEBUG=WARN NCCL_SOCKET_IFNAME=lo
    "LD_LIBRARY_PATH=${nccl:+$nccl:}${LD_LIBRARY_PATH:-/usr/local/cuda/lib64}")
  for ranks in 2 4 8; do
    [[ "NCCL on $ranks ranks" =~ ${COLL_CHECK_ONLY:-.} ]] || continue
    ((budget - SECONDS > 45)) || { echo "No time was left for NCCL on $ranks ranks." >"$logs/no-nccl.txt" && break; }
    # shellcheck disable=SC2046 # A word for each size.
    COLL_TIMEOUT=20 timeout --kill-after=2 40 "${with_nccl[@]}" "$here/coll-gpu-bench" --nccl $ranks 8 $(sizes 16 $largest) \
      >"$logs/nccl-$ranks.txt" 2>&1 </dev/null
    status=$?
    keep_rows nccl "$logs/nccl-$ranks.txt"
    ((status != 0)) || continue
    cause=$(cause_in "$logs/nccl-$ranks.txt")
    if [[ $cause == "coll-gpu-bench: "* && ${cause#*: } != *[nN][cC][cC][lL]* ]]; then
      printf 'FAILED\t0\t0\tcoll beside NCCL on %d ranks\t%s\n' $ranks "$cause" >>"$logs/steps.txt"
    else
      echo "NCCL stopped on $ranks ranks: ${cause:-no answer}" | cut -c1-118 >"$logs/no-nccl.txt"
    fi
    break
  done

  for ranks in 2 4 8; do
    measure 15 one-shot $ranks --shots 1 < <(sizes 1024 $((16 << 20)))
    measure 15 two-shot $ranks --shots 2 < <(sizes 1024 $((16 << 20)))
    measure 15 lines $ranks --lines 65536 < <(sizes 1024 $((16 << 20)))
    measure 15 no-lines $ranks --lines 0 < <(sizes 1024 $((16 << 20)))
    # A communicator gets at most half of the GPU, so the larger counts may be cut down.
    for blocks in 4 8 16 32 64; do
      ((blocks * ranks <= 256)) && measure 15 blocks $ranks --blocks $blocks < <(sizes $((64 << 10)) $((256 << 20)))
    done
  done
}

summarise() {
  awk -f "$here/sweep.awk" "$logs/times.txt"
  cat "$logs/no-nccl.txt" 2>/dev/null
}
