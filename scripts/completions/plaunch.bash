# shellcheck shell=bash
# The options come from --help, so they are never out of date.

_plaunch() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]#-} choices=''
  case ${previous#-} in
    map-by) choices='slot node seq package socket numa l3cache l2cache core hwthread' ;;
    rank-by) choices='slot node fill span package numa l3cache l2cache core' ;;
    dialect) choices='openmpi openmpi5 mpich intel plaunch' ;;
    bind-to) choices='share none hwthread core l2cache l3cache numa package socket' ;;
    gpu-bind) choices='closest order' ;;
    gpu-visible) choices='own job' ;;
    ssh) choices='auto libssh2 system' ;;
    stdin) choices='0 all none' ;;
    pty) choices='yes no' ;;
    pool) choices=$("$1-ctl" hosts 2>/dev/null | sed -n 's/^pool \([^:]*\):.*/\1/p') ;;
    scheduler) choices='slurm pbs lsf sge' ;;
    *) [[ $current != -* ]] || choices=$("$1" --help | grep -oE -- '--[a-z][a-z-]+' | sort -u) ;;
  esac
  COMPREPLY=()
  if [[ -n $choices ]]; then
    [[ $current != -[a-z]* ]] || choices=${choices//--/-}
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
  fi
}

complete -o default -F _plaunch plaunch plaunch-batch
