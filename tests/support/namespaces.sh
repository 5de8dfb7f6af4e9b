# shellcheck shell=bash
# Gives a test three hosts, a, b and c, on a bridge: 10.7.0.1 to 3 and fd07::1 to 3, on eth0. All of
# it is inside namespaces of the test's own, which end with it. Without the privilege, the test is
# skipped. Source this first; $host_names may name more hosts.
PATH=$PATH:/usr/sbin:/sbin
if [[ -z ${COLL_TEST_IS_INSIDE:-} ]]; then
  inside=(unshare --net --mount --uts --pid --fork --kill-child --mount-proc)
  ((EUID == 0)) || inside+=(--map-root-user)
  if ! "${inside[@]}" ip link add name probe type veth; then
    echo "Skipped: this needs iproute2, and the privilege to make network namespaces."
    exit 77
  fi
  COLL_TEST_IS_INSIDE=1 exec "${inside[@]}" "$0" "$@"
fi
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

mount -t tmpfs tmpfs /run
ip link set lo up
ip link add name switch type bridge
ip address add 10.7.0.254/24 dev switch
ip link set dev switch up
number=0
host_names=${host_names:-a b c}
for host in $host_names; do
  number=$((number + 1))
  ip netns add "$host"
  # First in the list, and the same on every host.
  ip -n "$host" link add name docker0 type bridge
  ip -n "$host" address add 172.17.0.1/16 dev docker0
  ip link add name "to-$host" type veth peer name eth0 netns "$host"
  ip link set dev "to-$host" master switch up
  ip -n "$host" address add 10.7.0.$number/24 dev eth0
  ip -n "$host" address add fd07::$number/64 dev eth0 nodad
  for device in lo docker0 eth0; do ip -n "$host" link set dev $device up; done
  # As on Debian, a host's own name is a loopback address.
  printf '127.0.0.1 localhost\n127.0.1.1 node-%s\n' "$host" >"$scratch/hosts-$host"
  tr ' ' '\n' <<<"$host_names" | awk -v own="$host" '$1 != own { print "10.7.0." NR, "node-" $1 }' >>"$scratch/hosts-$host"
done
echo 'hosts: files' >"$scratch/nsswitch.conf"
mount --bind "$scratch/nsswitch.conf" /etc/nsswitch.conf

# In a POSIX build local sockets are files, which a network namespace does not hide. So each host gets its own
# folder of them. A file in the real folder keeps other jobs from removing what is mounted on.
own_sockets=true
if is_posix_build; then
  kept=/tmp/coll-0/${scratch##*/}
  keep_folder() { mkdir -m 700 /tmp/coll-0 2>/dev/null || true; touch "$kept"; }
  eventually keep_folder
  trap 'rm -rf "$scratch" "$kept"' EXIT
  for host in $host_names; do mkdir -m 700 "/run/sockets-$host"; done
  # shellcheck disable=SC2016 # The host's shell expands it.
  own_sockets='mount --bind "/run/sockets-$0" /tmp/coll-0'
fi

# $on HOST COMMAND...
on=$scratch/on
cat >"$on" <<SCRIPT
#!/bin/sh
exec ip netns exec "\$1" unshare --uts sh -ec \\
  '$own_sockets; mount --bind "$scratch/hosts-\$0" /etc/hosts; hostname "\${NAME:-node-\$0}"; exec "\$@"' "\$@"
SCRIPT
chmod +x "$on"

# For a launcher, in place of ssh.
remote=$scratch/remote
cat >"$remote" <<SCRIPT
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
host=\${1#node-}
shift
exec "$on" "\$host" sh -c "\$*"
SCRIPT
chmod +x "$remote"

# UCX passes over a device until the kernel has noted its carrier, which may take a second.
is_up() { [[ $(ip netns exec "$1" cat "/sys/class/net/$2/operstate") == up ]]; }
await_carriers() { for host in $host_names; do eventually is_up "$host" eth0; done; }

# across "HOST..." COMMAND...: a job with a rank on each host listed, the first of which is a.
across() {
  local places rank pids=() status=0
  read -ra places <<<"$1"
  for rank in "${!places[@]}"; do
    COLL_RANK=$rank COLL_SIZE=${#places[@]} COLL_ROOT=10.7.0.1:29400 COLL_TIMEOUT=60 \
      "$on" "${places[rank]}" "${@:2}" &
    pids+=($!)
  done
  for rank in "${pids[@]}"; do wait "$rank" || status=$?; done
  return $status
}
