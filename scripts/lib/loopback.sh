# shellcheck shell=bash
# The testbed without namespaces: one sshd for each host on a loopback port, run by this user.

stop_loopback() {
  local file
  for file in "$state"/hosts/*/sshd.pid; do
    if [[ -f $file ]]; then kill "$(<"$file")" 2>/dev/null || true; fi
  done
  rm -rf "$state"
}

# sshd goes to the background before it binds, so only its pid file or its log tells how that went.
sshd_has_settled() { [[ -s $1/sshd.pid ]] || grep -qs 'Cannot bind' "$1/sshd.log"; }

# run_on_loopback COUNT BUILD_FOLDER STAY_HERE COMMAND...
run_on_loopback() {
  local number folder port
  state=$(mktemp -d -t plaunch-testbed.XXXXXX)
  trap stop_loopback EXIT
  if [[ $EUID == 0 ]]; then mkdir -p /run/sshd; fi
  mkdir "$state/work" "$state/hosts"
  (umask 022 && cmake --install "$2" --prefix "$state/plaunch" >/dev/null)
  ssh-keygen -q -t ed25519 -N '' -f "$state/id"
  for ((number = 1; number <= $1; number++)); do
    folder=$state/hosts/n$number
    mkdir "$folder"
    ssh-keygen -q -t ed25519 -N '' -C '' -f "$folder/key"
    write_sshd_config "$folder/sshd_config" "$folder/key" "$state/id.pub" "$folder/sshd.pid"
    echo "SetEnv XDG_CACHE_HOME=$state/cache" >>"$folder/sshd_config"
    until [[ -s $folder/sshd.pid ]]; do
      port=$((20000 + RANDOM % 10000))
      rm -f "$folder/sshd.log"
      /usr/sbin/sshd -f "$folder/sshd_config" -E "$folder/sshd.log" -o "ListenAddress=127.0.0.1:$port"
      wait_for sshd_has_settled "$folder"
    done
    printf 'Host n%s\n  HostName 127.0.0.1\n  Port %s\n' "$number" "$port" >>"$state/ssh_config"
    echo "[127.0.0.1]:$port $(<"$folder/key.pub")" >>"$state/known_hosts"
    echo "n$number" >>"$state/work/hosts.txt"
  done
  printf '%s\n' 'Host *' "  IdentityFile $state/id" '  IdentitiesOnly yes' "  UserKnownHostsFile $state/known_hosts" \
    >>"$state/ssh_config"

  export PLAUNCH_TESTBED=$state PLAUNCH_TESTBED_HOSTS=$1 PLAUNCH_TESTBED_LOOPBACK=1
  export PLAUNCH_OPT_SSH_ARGS="-F '$state/ssh_config'" PATH=$state/plaunch/bin:$PATH
  if ! $3; then cd "$state/work" || exit; fi
  "${@:4}"
}
