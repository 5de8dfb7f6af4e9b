# shellcheck shell=bash
# Starts Slurm on the three hosts of support/namespaces.sh, which must be sourced first. The
# daemons end with the namespaces. Slurm calls the hosts n1 to n3, and those names do not resolve.
# shellcheck disable=SC2154 # That file sets $scratch and $on.
export SLURM_CONF=$scratch/slurm.conf
# Not in $scratch, which is removed while the daemons still write. This /run ends with them.
mkdir -p /run/slurm/{state,n1,n2,n3}
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=node-c(10.7.0.3)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=/run/munge.socket
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile=/run/slurm/controller.log
SlurmdLogFile=/run/slurm/%n.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=n1 NodeHostname=node-a NodeAddr=10.7.0.1 CPUs=32
NodeName=n2 NodeHostname=node-b NodeAddr=10.7.0.2 CPUs=32
NodeName=n3 NodeHostname=node-c NodeAddr=10.7.0.3 CPUs=32
PartitionName=all Nodes=ALL Default=YES
CONF
# No plugin above uses cgroups, but slurmd would stop if it had to look for their version.
echo CgroupPlugin=cgroup/v1 >"$scratch/cgroup.conf"
mungekey --create --keyfile /run/munge.key
munged --force --key-file /run/munge.key --socket /run/munge.socket --pid-file /run/munge.pid \
  --seed-file /run/munge.seed --log-file /run/munge.log
"$on" c slurmctld
"$on" a slurmd -N n1
"$on" b slurmd -N n2
"$on" c slurmd -N n3
is_idle() { [[ $("$on" c sinfo --noheader --format '%D %t' 2>&1) == "3 idle" ]]; }
eventually is_idle
