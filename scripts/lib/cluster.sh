# shellcheck shell=bash disable=SC2154
# The testbed's cluster of namespaces: a bridge with no route out, and on it one network, UTS, IPC and
# mount namespace for each host. All its files are in a private /run, so the machine's own stay untouched.

state=/run/testbed
readonly user_id=2000
readonly openssh10_bin=$PLAUNCH_TEST_TOOLS/openssh10/bin
user_path=$state/plaunch/bin:/usr/bin:/bin
user_environment=()

die() {
  echo "testbed: $*" >&2
  exit 2
}

# Waits up to 60 s for a command to succeed.
wait_for() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || die "gave up waiting for: $*"
    sleep 0.05
  done
}

# Shows a command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || die "$* failed: $output"
}

# The login host is number 0.
address_of() { echo "10.77.$(($1 / 250)).$(($1 % 250 + 1))"; }

# enter_host HOST COMMAND...
enter_host() {
  [[ -f $state/hosts/${1:-}/pid ]] || die "there is no host '${1:-}' here"
  exec nsenter --target "$(<"$state/hosts/$1/pid")" --net --uts --ipc --mount --wdns="$state/work" "${@:2}"
}

# as_user HOST COMMAND...
as_user() {
  enter_host "$1" setpriv --reuid $user_id --regid $user_id --clear-groups env -i TERM="${TERM:-dumb}" LANG=C.UTF-8 \
    HOME=$state/home/tester USER=tester LOGNAME=tester SHELL=/bin/bash PATH="$user_path" "${user_environment[@]}" "${@:2}"
}

# write_sshd_config FILE HOST_KEY AUTHORIZED_KEYS PID_FILE
write_sshd_config() {
  printf '%s\n' "HostKey $2" "AuthorizedKeysFile $3" "PidFile $4" "UsePAM no" "UseDNS no" "StrictModes no" \
    "PasswordAuthentication no" "KbdInteractiveAuthentication no" >"$1"
}

# mount_root FOLDER puts the host that runs it on another release: it gets that root's programs, libraries and
# settings, and keeps the testbed's names and accounts.
mount_root() {
  mount --bind -o ro "$1/usr" /usr
  mount --bind -o ro "$1/etc" /etc
  mount_names
}

mount_names() {
  local file
  for file in hosts passwd group nsswitch.conf; do mount --bind $state/etc/$file /etc/$file; done
}

# become_host NAME NUMBER, in namespaces of its own. Its last process holds them open.
become_host() {
  local folder=$state/hosts/$1 sshd=/usr/sbin/sshd
  echo "$1" >/proc/sys/kernel/hostname
  mount --fstab $state/etc/fstab --all
  ip -batch - <<EOF
link add eth0 type veth peer name v$1 netns 1
link set eth0 addrgenmode none
address add $(address_of "$2")/16 dev eth0
link set lo up
link set eth0 up
EOF
  if [[ -e /proc/net/if_inet6 ]]; then ip address add "fd77::1:$2/64" dev eth0 nodad; fi
  if [[ -e $state/root ]]; then mount_root $state/root; fi
  if [[ -e $folder/openssh10 ]]; then
    sshd=$openssh10_bin/sshd
    mount --bind $state/etc/ssh10 /usr/bin/ssh
  fi
  "$sshd" -f "$folder/sshd_config" -E "$folder/sshd.log"
  echo $$ >"$folder/pid"
  exec sleep infinity
}

write_accounts() {
  local name number=$user_id
  grep -E '^(root|sshd|slurm|nobody):' /etc/passwd >$state/etc/passwd
  grep -E '^(root|tty|slurm|nogroup):' /etc/group >$state/etc/group
  for name in tester other; do
    echo "$name:*:$number:$number::$state/home/$name:/bin/bash" >>$state/etc/passwd
    echo "$name:x:$number:" >>$state/etc/group
    mkdir -m 700 $state/home/$name $state/home/$name/.ssh
    ssh-keygen -q -t ed25519 -N '' -C '' -f $state/home/$name/.ssh/id_ed25519
    cp $state/home/$name/.ssh/id_ed25519.pub $state/authorized/$name
    cp $state/known_hosts $state/home/$name/.ssh/
    chown -R $number:$number $state/home/$name
    number=$((number + 1))
  done
  cat $state/authorized/tester >>$state/authorized/other
}

all_hosts_are_up() {
  local pids=("$state"/hosts/*/pid)
  [[ ${#pids[@]} == "$1" && -s ${pids[0]} ]]
}

# start_cluster COUNT BUILD_FOLDER SCRIPTS_FOLDER WHERE_OPENSSH10_IS ROOT_OR_NOTHING
start_cluster() {
  local number name folder
  if (($1 > 30)) && (($(sysctl -n net.ipv4.neigh.default.gc_thresh3 2>/dev/null || echo 99999) < 8 * $1)); then
    echo "testbed: $1 hosts may overflow the ARP table; raise net.ipv4.neigh.default.gc_thresh2 and 3" >&2
  fi
  umask 022
  mount -t tmpfs -o mode=755 testbed /run
  mkdir -p /run/sshd $state/{etc,hosts,home,authorized,work,bin}
  cmake --install "$2" --prefix $state/plaunch >/dev/null
  ln -s "$3/testbed" $state/bin/testbed
  [[ -z $5 ]] || ln -s "$roots/$5" $state/root
  printf '127.0.0.1 localhost\n::1 localhost\n' >$state/etc/hosts
  printf '%s: files\n' passwd group hosts services protocols >$state/etc/nsswitch.conf
  # mount skips a line whose source and target are already mounted, so the sources have names of their own.
  printf '%s\n' 'of-host '{/tmp,/var/tmp,/dev/shm}' tmpfs mode=1777 0 0' "of-host /sys sysfs defaults 0 0" >$state/etc/fstab
  # A script, since the program finds its libraries by its own path.
  printf '#!/bin/sh\nexec "%s/ssh" "$@"\n' "$openssh10_bin" >$state/etc/ssh10
  chmod +x $state/etc/ssh10

  local names=(login)
  for ((number = 1; number <= $1; number++)); do names+=("n$number"); done
  printf '%s\n' "${names[@]:1}" >$state/work/hosts.txt
  for number in "${!names[@]}"; do
    name=${names[number]} folder=$state/hosts/${names[number]}
    mkdir "$folder"
    case $4:$name in all:* | login:login | hosts:n*) touch "$folder/openssh10" ;; esac
    ssh-keygen -q -t ed25519 -N '' -C '' -f "$folder/key"
    write_sshd_config "$folder/sshd_config" "$folder/key" "$state/authorized/%u" "$folder/sshd.pid"
    echo "$(address_of "$number") $name" >>$state/etc/hosts
    echo "$name $(<"$folder/key.pub")" >>$state/known_hosts
  done
  write_accounts
  chown -R $user_id:$user_id $state/work
  mount_names

  ip link set lo up
  ip link add br0 up type bridge mcast_snooping 0
  for number in "${!names[@]}"; do
    unshare --net --uts --ipc --mount setsid "$3/testbed" --be-host "${names[number]}" "$number" </dev/null >/dev/null &
  done
  wait_for all_hosts_are_up ${#names[@]}
  for name in "${names[@]}"; do
    printf 'link set v%s addrgenmode none\nlink set v%s master br0 up\n' "$name" "$name"
  done | ip -batch -
  wait_for all_ports_forward
}

all_ports_forward() { [[ $(bridge link show | grep -vc 'state forwarding') == 0 ]]; }
