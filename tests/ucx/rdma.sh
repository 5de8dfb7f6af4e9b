#!/usr/bin/env bash
# usage: rdma.sh BIN_DIRECTORY WORK_FOLDER [NEWER_UCX_LIBRARIES]
# Real verbs, over Soft-RoCE between two emulated machines. It shows what is right, not what is fast.
source "$(dirname "$0")/../support/guests.sh"
bin=$1
start_guests "$2"
guest_timeout=300
says() { grep -Eq "$1" "$scratch/output" || fail "no \"$1\" in: $(<"$scratch/output")"; }
lacks() { ! grep -Eq "$1" "$scratch/output" || fail "\"$1\" is in: $(<"$scratch/output")"; }
stage() { echo "$SECONDS s: $*"; }

# Without the index, UCX 1.13 does not connect over Soft-RoCE.
variables=(UCX_IB_GID_INDEX=0)

# job "GUEST..." COMMAND...: a rank in each guest listed. It ends with the last status that was not 0.
job() {
  local places rank pids=() status=0
  read -ra places <<<"$1"
  for rank in "${!places[@]}"; do
    in_guest "${places[rank]}" env COLL_RANK="$rank" COLL_SIZE=${#places[@]} COLL_ROOT=10.77.0.1:29400 \
      COLL_TIMEOUT=120 "${variables[@]}" "${@:2}" &
    pids+=($!)
  done
  for rank in "${pids[@]}"; do wait "$rank" || status=$?; done
  return $status
}

# by_rdma BYTES COMMAND...: each guest sends at least so many bytes by RDMA, and under a twentieth by TCP.
by_rdma() {
  local guest packets=() segments=()
  for guest in 0 1; do
    packets+=("$(rdma_counter $guest sent_pkts)") segments+=("$(tcp_segments $guest)")
  done
  "${@:2}"
  for guest in 0 1; do
    packets[guest]=$(($(rdma_counter $guest sent_pkts) - packets[guest]))
    segments[guest]=$(($(tcp_segments $guest) - segments[guest]))
    echo "Guest $guest sent ${packets[guest]} RDMA packets and ${segments[guest]} TCP segments."
    ((packets[guest] * 4096 >= $1 && segments[guest] * guest_mtu < $1 / 20)) || fail "the bytes did not go by RDMA"
  done
}

# lose_rank SIGNAL [VARIABLE...]
lose_rank() {
  # shellcheck disable=SC2016 # The rank's shell expands these.
  expect 137 "rank 0 lost rank 2" job "0 1 0" "${@:2}" sh -c '
    [ "$COLL_RANK" = 0 ] && { "$0" survive | tee "$1"; exit; }
    [ "$COLL_RANK" = 1 ] && exec "$0" survive
    "$0" survive &
    until grep -qs running "$1"; do sleep 0.2; done
    kill -"$2" $!
    until grep -qs "go on" "$1"; do sleep 0.2; done
    kill -KILL $! 2>/dev/null; wait $!' "$bin/rank-ucx" "/tmp/running-$SECONDS" "$1"
  says "rank 1 lost rank 2"
  [[ $(grep -c "2 ranks go on" "$scratch/output") == 2 ]] || fail "$(<"$scratch/output")"
}

check_ucx() {
  stage "a plain connect finds the device, and the bytes go by RDMA"
  # Out of place and in place, it makes 5 calls each, and a rank sends 8 MiB in each.
  by_rdma $((80 << 20)) expect 0 "transport ucx" job "0 1" COLL_LOG=info "$bin/coll-bench-ucx" -b 8M -e 8M -n 4 -w 0
  says "ranks 0-1: ucx by rc_verbs/rxe0:1"
  lacks "coll: warning|WARN|ERROR"

  stage "every collective at every size class, on two hosts of unlike size"
  # Empty or short, several eager messages, one rendezvous, and several slices.
  expect 0 "transport shm+ucx" job "0 1 0" "$bin/coll-bench-ucx" -C all -b 12 -e 4M -f 8 -n 1 -w 0
  says "Out of bounds values : 0 OK"

  stage "copies, registrations and messages"
  expect 0 "" job "0 1" "$bin/ucx-counts"
  cat "$scratch/output"
  # A receiver that is 10 ms late sets some messages aside, which under emulation happens now and then.
  awk 'NR == 1 { next } { ++rows; sent = $1 == "all_gather" ? $2 / 2 : $2 }
    $2 <= 1024 && ($3 != 1 || $4 != 0) { bad = "a short message is not one operation" }
    $2 >= 262144 && ($5 != sent || $6 > 100) { bad = "a long message was copied by its sender" }
    $2 >= 262144 && $7 < 0.8 * ($1 == "send_recv" ? $2 : $2 / 2) { bad = "a long message was copied by its receiver" }
    $9 != 0 { bad = "a buffer was registered again" }
    $2 >= 4194304 && $10 == 0 { bad = "no registration was seen" }
    $2 >= 16777216 && $11 > 4 * $2 { bad = "a buffer was registered many times over" }
    END { if (rows != 18) bad = "rows are missing"; if (bad) { print bad; exit 1 } }' "$scratch/output" >&2 ||
    fail "the counts are wrong"

  stage "a killed rank is named, and the rest go on"
  lose_rank KILL

  stage "buffers after an error, after they are freed, and after a fork"
  local suite=(env "${variables[@]}" COLL_TEST_UCX=rdma "$bin/coll-ucx-tests")
  in_guest 0 "${suite[@]}" "[revoke]" &
  in_guest 1 "${suite[@]}" "a buffer*,calls that fail*,a forked child neither*,net::ucx can be named*"
  wait $!
}

check_ucx

stage "the reasons for falling back"
expect 0 "by rc_verbs/rxe0:1" job "0 1" "$bin/coll-bench-ucx" --doctor
unprivileged=(setpriv --bounding-set=-ipc_lock --inh-caps=-ipc_lock)
expect 0 "ranks 0-1 will use TCP in place of RDMA: \`ulimit -l\` allows 64 KiB" \
  job "0 1" prlimit --memlock=65536 "${unprivileged[@]}" "$bin/rank-ucx"
says "is right"
in_guest 1 rdma link delete rxe0
expect 0 "rank 1 will use TCP in place of RDMA: the host has no RDMA device" job "0 1" "$bin/rank-ucx"
in_guest 1 rdma link add rxe0 type rxe netdev eth0

if [[ -n ${3:-} ]]; then
  stage "the same with the newest UCX"
  variables=("LD_LIBRARY_PATH=$3")
  check_ucx
fi

stage "a frozen rank is named, and the rest go on"
lose_rank STOP COLL_SILENCE_TIMEOUT=10

stage "the least limit on locked memory is enough"
expect 0 "transport ucx" job "0 1" prlimit --memlock=$((256 << 20)) "${unprivileged[@]}" \
  "$bin/coll-bench-ucx" -C broadcast -b 300M -e 300M -n 1 -w 0 -c 0
lacks "coll: warning|WARN|ERROR"

stage "a port that is down"
in_guest 1 ip link set eth0 down
expect 1 "every RDMA port of the host is down: rxe0:1" \
  in_guest 1 env "${variables[@]}" COLL_TRANSPORT=ucx "$bin/coll-run" -n 2 "$bin/rank-ucx"
stage "done"
