# shellcheck shell=bash disable=SC2154
# Debian's Slurm inside the testbed: the controller on login, and up to four nodes.

slurm_is_idle() { [[ $(as_user login sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }

start_slurm() {
  local folder=$state/slurm nodes=$(($1 < 4 ? $1 : 4)) number hardware
  hardware=$(enter_host login slurmd -C) || die "the hosts have no Slurm; run scripts/install-deps --tests"
  mkdir -p "$folder"/{state,spool}
  # Slurm only asks that a GPU be a character device. These are copies of /dev/null.
  mknod -m 666 "$folder/gpu0" c 1 3
  mknod -m 666 "$folder/gpu1" c 1 3
  echo "Name=gpu File=$folder/gpu[0-1]" >"$folder/gres.conf"
  # Either way Slurm leaves the machine's cgroups alone. 22.05 cannot be told so outright.
  if [[ $(enter_host login slurmd -V) == *\ 2[0-2].* ]]; then
    printf '%s\n' CgroupPlugin=cgroup/v1 CgroupAutomount=no
  else
    echo CgroupPlugin=disabled
  fi >"$folder/cgroup.conf"
  # A test that wants a task prolog writes it to task_prolog.
  printf '#!/bin/sh\n[ ! -e "%s" ] || exec "%s"\n' "$folder/task_prolog"{,} >"$folder/run_task_prolog"
  chmod +x "$folder/run_task_prolog"
  cat >"$folder/slurm.conf" <<EOF
ClusterName=testbed
SlurmctldHost=login
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
TaskProlog=$folder/run_task_prolog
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
NodeName=n[1-$nodes] $(grep -o 'CPUs=.*RealMemory=[0-9]*' <<<"$hardware") Gres=gpu:2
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
