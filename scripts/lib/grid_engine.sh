# shellcheck shell=bash disable=SC2154
# Debian's Grid Engine inside the testbed: the qmaster on login, and up to four execution hosts. It is laid out
# as its makers do it, below $SGE_ROOT, so it is on the PATH only of those who ask for it.

readonly grid_engine_files=$PLAUNCH_TEST_TOOLS/gridengine/usr

# ge COMMAND... runs one of its commands as the manager.
ge() { (enter_host login env "${grid_engine_environment[@]}" "$state/grid_engine/commands/$1" "${@:2}"); }

# change_settings NAME=VALUE... filters a listing of qconf's, which has a name and a value on each line.
change_settings() {
  local setting script=()
  for setting in "$@"; do script+=(-e "s|^${setting%%=*} .*|${setting%%=*} ${setting#*=}|"); done
  sed "${script[@]}"
}

qmaster_answers() { ge qconf -sh &>/dev/null; }
queues_are_open() { [[ -z $(ge qselect -qs u 2>/dev/null) ]]; }

write_grid_engine_cell() {
  local folder=$state/grid_engine share=$grid_engine_files/share/gridengine kind arch
  local common=$folder/default/common
  arch=$("$share/util/arch")
  mkdir -p "$common" "$folder"/{qmaster,execd}
  for kind in bin lib utilbin; do
    mkdir "$folder/$kind"
    ln -s "$grid_engine_files/lib/gridengine" "$folder/$kind/$arch"
  done
  ln -s "bin/$arch" "$folder/commands"
  ln -s "$share/util" "$folder/util"
  echo login >"$common/act_qmaster"
  change_settings admin_user=none spooling_method=classic spooling_lib=libspoolc "spooling_params=$common;$folder/qmaster" \
    "binary_path=$folder/bin" "qmaster_spool_dir=$folder/qmaster" <"$share/default-bootstrap" >"$common/bootstrap"
  change_settings "execd_spool_dir=$folder/execd" mailer=/bin/true load_report_time=00:00:05 \
    "reporting_params=accounting=true reporting=false flush_time=00:00:01" \
    <"$share/default-configuration" >"$folder/global"
  cp -r "$share/util/resources/centry" "$folder/complexes"
  change_settings name=gpu shortcut=gpu default=0 urgency=0 <"$folder/complexes/slots" >"$folder/complexes/gpu"

  # The spooling library is loaded by its full path.
  (enter_host login mount --bind "$grid_engine_files/lib/gridengine" /usr/lib/gridengine)
  quietly ge spoolinit classic libspoolc "$common;$folder/qmaster" init
  quietly ge spooldefaults.bin configuration "$folder/global"
  quietly ge spooldefaults.bin complexes "$folder/complexes"
  quietly ge spooldefaults.bin usersets "$share/util/resources/usersets"
  quietly ge spooldefaults.bin managers root
}

start_grid_engine() {
  local folder=$state/grid_engine nodes=() number name
  [[ -d $grid_engine_files ]] || die "Grid Engine is not installed; run scripts/install-deps --tests"
  grid_engine_environment=("SGE_ROOT=$folder" SGE_CELL=default SGE_QMASTER_PORT=6444 SGE_EXECD_PORT=6445)
  user_environment+=("${grid_engine_environment[@]}")
  user_path+=:$folder/commands
  for ((number = 1; number <= $1 && number <= 4; number++)); do nodes+=("n$number"); done
  write_grid_engine_cell
  printf '%s\n' "${grid_engine_environment[@]}" >"$folder/environment"
  ge sge_qmaster
  wait_for qmaster_answers

  ge qconf -ssconf | change_settings schedule_interval=0:0:1 flush_submit_sec=1 flush_finish_sec=1 \
    job_load_adjustments=NONE queue_sort_method=seqno schedd_job_info=true >"$folder/scheduler"
  quietly ge qconf -Msconf "$folder/scheduler"
  quietly ge qconf -Ap "$folder/util/resources/pe/mpi"
  for number in "${!nodes[@]}"; do
    name=${nodes[number]}
    printf '%s\n' "hostname $name" "complex_values gpu=2" {load_scaling,user_lists,xuser_lists,projects}" NONE" \
      {xprojects,usage_scaling,report_variables}" NONE" >"$folder/host"
    quietly ge qconf -Ae "$folder/host"
    # A group of its own marks each job's processes, and these hosts share one process table.
    echo "gid_range 6$((number + 1))000-6$((number + 1))099" >"$folder/$name"
    quietly ge qconf -Aconf "$folder/$name"
    quietly ge qconf -ah "$name"
  done
  for name in login "${nodes[@]}"; do quietly ge qconf -as "$name"; done
  # The hosts share their cores, so their load says nothing.
  ge qconf -sq | change_settings qname=all.q "hostlist=${nodes[*]}" slots=2 pe_list=mpi load_thresholds=NONE \
    shell=/bin/sh >"$folder/queue"
  quietly ge qconf -Aq "$folder/queue"
  for name in "${nodes[@]}"; do
    (enter_host "$name" env -i "${grid_engine_environment[@]}" PATH=/usr/bin:/bin "$folder/commands/sge_execd")
  done
  wait_for queues_are_open
}
