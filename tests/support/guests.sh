# shellcheck shell=bash
# Gives a test two emulated machines with Soft-RoCE between them, so that it can run real verbs without hardware or
# privilege: guest-0 at 10.77.0.1 and guest-1 at 10.77.0.2, each with rxe0 on eth0 and no other network.
#
# The guests see the host's files at the same paths, read-only and cached: a file must not change while they run.
# $scratch is the exception, which all three read and write. What a guest writes elsewhere in /tmp, or in /run or
# /dev/shm, is its own. Source this in place of common.sh, or after it.
#
# UCX 1.13 needs UCX_IB_GID_INDEX=0 or UCX_UD_VERBS_ETH_DGID_CHECK=n here. Otherwise it never connects, and aborts.
PATH=$PATH:/usr/sbin:/sbin
[[ $(type -t eventually) == function ]] || source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

guest_init=$(realpath "$(dirname "${BASH_SOURCE[0]}")/guest_init.sh")
guest_files=$scratch/guests
guest_pids=()
# Room for the largest packet of RoCE, which has 4096 bytes of payload.
guest_mtu=4200
# Soft-RoCE asks for its checksum by name, so it does not list crc32_generic among what it depends on.
guest_modules=(virtio_pci virtio_net 9pnet_virtio 9p overlay crc32_generic rdma_rxe rdma_ucm)

# copy_guest_module NAME FROM TO: copies it and what it depends on, and lists them in TO/order as they must be loaded.
copy_guest_module() {
  local name=${1//-/_} file dependency
  [[ ! -e $3/$name.ko ]] || return 0
  file=$(find "$2" -name "${name//_/[-_]}.ko" -print -quit)
  [[ -n $file ]] || fail "the guests' kernel has no module $name"
  cp "$file" "$3/$name.ko"
  for dependency in $(tr '\0' '\n' <"$file" | LC_ALL=C sed -n 's/^depends=//p' | tr , ' '); do
    copy_guest_module "$dependency" "$2" "$3"
  done
  echo "$name" >>"$3/order"
}

# fetch_guest_kernel FOLDER: makes it, whole or not at all, with Debian's kernel and modules. Nothing is installed.
fetch_guest_kernel() {
  local package module unpacked=$guest_files/package staged
  package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" && /linux-image/ { print $2 }') || true
  [[ -n $package ]] || fail "apt does not know linux-image-amd64: this needs Debian's package lists for amd64"
  mkdir -p "$unpacked" "$guest_files/kernel/modules" "$(dirname "$1")"
  (cd "$unpacked" && timeout 300 apt-get download "$package") >"$unpacked/log" 2>&1 ||
    fail "cannot download $package: $(<"$unpacked/log")"
  dpkg-deb --extract "$unpacked"/*.deb "$unpacked"
  cp "$unpacked"/boot/vmlinuz-* "$guest_files/kernel/vmlinuz"
  for module in "${guest_modules[@]}"; do copy_guest_module "$module" "$unpacked" "$guest_files/kernel/modules"; done
  rm -rf "$unpacked"
  staged=$(mktemp -d "$1.XXXXXX")
  mv "$guest_files/kernel" "$staged"
  # Another test may have got there first.
  mv -T "$staged/kernel" "$1" 2>/dev/null || [[ -d $1 ]]
  rm -rf "$staged"
}

# boot_guest N KERNEL_FOLDER: guest 0 listens on the link, and guest 1 connects to it.
boot_guest() {
  local root=$guest_files/root-$1 files=${guest_files//,/,,} listens=(on off)
  mkdir -p "$root"/{bin,dev,proc,sys,host}
  cp "$(command -v busybox)" "$root/bin"
  cp -r "$2/modules" "$root"
  install -m 755 "$guest_init" "$root/init"
  printf '%s\n' "$1" "$guest_mtu" "$scratch" >"$root/settings"
  (cd "$root" && find . | busybox cpio -o -H newc -R 0:0 2>/dev/null) >"$root.cpio"
  mkfifo "$guest_files/calls-$1".{in,out}
  # The signal at its parent's death covers a test that is killed, and so runs no trap.
  # Where no second processor is possible, QEMU 7.2 leaves out the guest's memory barriers. virtio then loses a
  # notification now and then, and the guest sends nothing more.
  setpriv --pdeathsig KILL qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot \
    -accel tcg -cpu Nehalem -smp 1,maxcpus=2 -m 1536 \
    -kernel "$2/vmlinuz" -initrd "$root.cpio" \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check' \
    -serial stdio -chardev "pipe,id=calls,path=$files/calls-$1" -serial chardev:calls \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -virtfs "local,path=${scratch//,/,,},mount_tag=shared,security_model=none" \
    -netdev "stream,id=link,server=${listens[$1]},addr.type=unix,addr.path=$files/link" \
    -device "virtio-net-pci,netdev=link,mac=52:54:00:77:00:0$(($1 + 1)),romfile=" \
    </dev/null >"$guest_files/console-$1" 2>&1 &
  guest_pids[$1]=$!
  # Otherwise a plain `wait` in the test would wait for the guest.
  disown $!
}

# The parent is checked because the id of a guest that has ended may have gone to another process.
guest_is_running() { grep -qsx "PPid:[[:space:]]*$guest_parent" "/proc/${guest_pids[$1]}/status"; }

# await_guest N SECONDS TEST...: waits until `test TEST...` holds. If the guest ends or the time passes first, prints
# the end of its console and returns 1.
await_guest() {
  local deadline=$((SECONDS + $2)) problem=
  until test "${@:3}"; do
    ((SECONDS <= deadline)) || problem="did not answer in $2 seconds"
    guest_is_running "$1" || problem="has ended"
    if [[ -n $problem ]]; then
      echo "Guest $1 $problem. The end of its console:" >&2
      tail -n 40 "$guest_files/console-$1" >&2
      return 1
    fi
    sleep 0.1
  done
}

stop_guests() {
  local guest
  for guest in "${!guest_pids[@]}"; do
    if guest_is_running "$guest"; then kill -KILL "${guest_pids[guest]}" 2>/dev/null || true; fi
    # Until it has gone, it may still write to $scratch.
    for _ in {1..100}; do
      guest_is_running "$guest" || break
      sleep 0.05
    done
  done
}

# start_guests WORK_FOLDER: returns once rxe0 is active in both. The kernel is kept in the folder for the next time.
# Without the programs that this needs, the test is skipped. Call it once, and not in a subshell: it adds stop_guests
# to the trap at exit, and a test that sets that trap later must do the same.
start_guests() {
  local program kernel guest earlier
  for program in qemu-system-x86_64 busybox rdma setpriv apt-get; do require "$program"; done
  if ldd "$(command -v busybox)" >/dev/null 2>&1; then echo "Skipped: busybox is not static." && exit 77; fi
  mkdir "$guest_files"
  kernel=$(realpath -m "$1")/kernel-$(cksum <<<"${guest_modules[*]}" | cut -d' ' -f1)
  [[ -d $kernel ]] || fetch_guest_kernel "$kernel"

  guest_parent=$BASHPID
  eval "earlier=($(trap -p EXIT))"
  # shellcheck disable=SC2064 # The earlier trap is meant to be expanded now.
  trap "stop_guests; ${earlier[2]:-}" EXIT
  boot_guest 0 "$kernel"
  await_guest 0 30 -S "$guest_files/link" || fail "guest 0 did not start"
  boot_guest 1 "$kernel"
  for guest in 0 1; do
    await_guest $guest 180 -e "$guest_files/ready-$guest" || fail "guest $guest did not boot"
  done
}

# in_guest N COMMAND...: runs it as root in the current directory, with no input and no variable of the caller's but
# PATH, then relays its output and returns its status. After $guest_timeout seconds (120) it is ended with status 124,
# or 137 if it had to be killed. Status 125 means that the guest was lost. Calls may overlap.
in_guest() {
  local limit=${guest_timeout:-120} call status=125
  [[ $# -ge 2 && $1 == [01] && -n ${guest_pids[$1]:-} ]] || fail "in_guest needs a started guest and a command: $*"
  [[ $limit =~ ^[1-9][0-9]*$ ]] || fail "guest_timeout must be a positive number of seconds: $limit"
  call=$(mktemp -d "$guest_files/call.XXXXXX")
  touch "$call"/{stdout,stderr}
  {
    printf 'cd %q && exec env -i' "$PWD"
    printf ' %q' "PATH=$PATH" HOME=/root timeout --verbose --kill-after=5 "$limit" "${@:2}"
  } >"$call/script"
  # Opened for reading too, so that this cannot block if the guest has ended.
  echo "${call##*/}" 1<>"$guest_files/calls-$1.in"
  if await_guest "$1" $((limit + 20)) -s "$call/status"; then status=$(<"$call/status"); fi
  cat "$call/stdout"
  cat "$call/stderr" >&2
  rm -rf "$call"
  return "$status"
}

# rdma_counter N NAME: a counter of rxe0. sent_pkts and rcvd_pkts count packets, acknowledgements included, each with
# at most 4096 bytes of payload.
rdma_counter() {
  # The kernel repeats a reading for 10 milliseconds, which is less than a call takes.
  in_guest "$1" cat "/sys/class/infiniband/rxe0/ports/1/hw_counters/$2"
}

# tcp_segments N: how many the guest has sent, to itself too, not counting repeats. Each has under $guest_mtu bytes.
tcp_segments() {
  in_guest "$1" cat /proc/net/snmp |
    awk '$1 == "Tcp:" { if (column) print $column; else for (i = 1; i <= NF; ++i) if ($i == "OutSegs") column = i }'
}
