#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a guest of guests.sh. If it ends, so does the guest, and the console says why.
set -eu
/bin/busybox --install -s /bin
mount -t devtmpfs devtmpfs /dev
mount -t proc proc /proc
mount -t sysfs sysfs /sys
{ read -r number && read -r mtu && IFS= read -r shared; } </settings
while read -r module; do insmod "/modules/$module.ko"; done </modules/order

options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$options,ro,cache=loose" host /host
mount -t tmpfs -o mode=755 tmpfs /host/run
# A plain tmpfs would hide a checkout or a build that is under the host's /tmp.
mkdir -m 1777 /host/run/tmp /host/run/tmp-work
mount -t overlay -o lowerdir=/host/tmp,upperdir=/host/run/tmp,workdir=/host/run/tmp-work overlay /host/tmp
for folder in dev proc sys; do mount -o bind /$folder /host/$folder; done
mkdir /dev/shm /dev/pts
mount -t tmpfs tmpfs /host/dev/shm
mount -t devpts devpts /host/dev/pts
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mkdir -p "/host$shared"
mount -t 9p -o "$options" shared "/host$shared"

hostname "guest-$number"
printf '127.0.0.1 localhost\n10.77.0.1 guest-0\n10.77.0.2 guest-1\n' >/host/run/hosts
mount -o bind /host/run/hosts /host/etc/hosts
ip address add "10.77.0.$((number + 1))/24" dev eth0
for device in lo eth0; do ip link set dev $device mtu "$mtu" up; done
until [ "$(cat /sys/class/net/eth0/operstate)" = up ]; do sleep 0.1; done
PATH=/usr/sbin:/usr/bin:/sbin:/bin chroot /host rdma link add rxe0 type rxe netdev eth0
until grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state; do sleep 0.1; done
# shellcheck disable=SC3045 # BusyBox has it.
ulimit -l unlimited

# The host names each call's folder on the second serial port, so an idle guest has nothing to poll.
exec 3</dev/ttyS1
stty raw -echo <&3
: >"/host$shared/guests/ready-$number"
while read -r name; do
  call=/host$shared/guests/$name
  (
    status=0
    chroot /host /bin/bash "${call#/host}/script" </dev/null 3<&- >>"$call/stdout" 2>>"$call/stderr" || status=$?
    echo $status >"$call/status"
  ) &
done <&3 &
# Waiting also reaps the orphans that commands leave.
wait $!
