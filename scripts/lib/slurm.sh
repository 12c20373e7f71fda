# shellcheck shell=bash disable=SC2154
# Debian's Slurm inside the testbed: the controller on login, and up to four nodes.

slurm_is_idle() { [[ $(as_user login sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }

start_slurm() {
  local folder=$state/slurm nodes=$(($1 < 4 ? $1 : 4)) number
  command -v slurmctld >/dev/null || die "Slurm is not installed; run scripts/install-deps --tests"
  mkdir -p "$folder"/{state,spool}
  # Slurm only asks that a GPU be a character device. These are copies of /dev/null.
  mknod -m 666 "$folder/gpu0" c 1 3
  mknod -m 666 "$folder/gpu1" c 1 3
  echo "Name=gpu File=$folder/gpu[0-1]" >"$folder/gres.conf"
  printf '%s\n' CgroupPlugin=cgroup/v1 CgroupAutomount=no >"$folder/cgroup.conf"
  cat >"$folder/slurm.conf" <<EOF
ClusterName=testbed
SlurmctldHost=login
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
GresTypes=gpu
MpiDefault=none
ReturnToService=2
KillWait=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool/%n
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.%n.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.%n.log
NodeName=n[1-$nodes] $(slurmd -C | grep -o 'CPUs=.*RealMemory=[0-9]*') Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
EOF
  (enter_host login mount --bind "$folder" /etc/slurm)
  (enter_host login slurmctld)
  for ((number = 1; number <= nodes; number++)); do
    (enter_host "n$number" mount --bind "$folder" /etc/slurm)
    (enter_host "n$number" slurmd)
  done
  wait_for slurm_is_idle
}
