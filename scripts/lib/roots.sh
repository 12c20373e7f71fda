# shellcheck shell=bash
# Makes root file systems of Debian's releases, and runs commands in them. It takes root, debootstrap and an apt that
# uses a Debian mirror.

readonly roots=$PLAUNCH_TEST_TOOLS/roots
declare -rA debian_suites=([debian11]=bullseye [debian12]=bookworm [debian13]=trixie)

debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Created-By: Packages' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# in_root FOLDER COMMAND... Its mounts and processes are in namespaces of their own, and end with it. It is
# pivot_root and not chroot, since the testbed cannot enter its hosts from a chroot. Packages then cannot tell that
# the kernel is not theirs, so they are told that this is a container, and its settings are read-only.
in_root() {
  # shellcheck disable=SC2016
  setpriv --pdeathsig KILL unshare --mount --uts --ipc --pid --fork --kill-child \
    env -i container=plaunch PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 TERM="${TERM:-dumb}" bash -ec '
      mount --bind "$0" "$0"
      cd "$0"
      mount -t proc proc proc
      mount --bind -o ro proc/sys proc/sys
      mount --bind -o ro /sys sys
      mount --rbind /dev dev
      mount -t tmpfs -o mode=755 run run
      pivot_root . mnt
      umount --lazy /mnt
      cd /
      "$@"
      exit' "$@"
}

remove_root() { rm -rf --one-file-system "$1"; }

# bootstrap RELEASE FOLDER makes the smallest root that has apt. Its apt reaches the mirror as the machine's does.
bootstrap() {
  local log
  [[ -n $(debian_mirror) ]] || { echo "a root of $1 needs an apt that uses a Debian mirror" >&2 && return 1; }
  remove_root "$2"
  mkdir -p "$2"
  echo "Making a root of $1 in $2" >&2
  log=$(unshare --mount debootstrap --variant=minbase --merged-usr "${debian_suites[$1]}" "$2" "$(debian_mirror)" 2>&1) ||
    { tail <<<"$log" >&2 && return 1; }
  apt-config dump | sed -nE '/^Acquire::(https?::|Check-)/p' >"$2/etc/apt/apt.conf.d/50machine"
  cp /etc/hosts "$2/etc/hosts"
  # Packages start no service.
  printf '#!/bin/sh\nexit 101\n' >"$2/usr/sbin/policy-rc.d"
  chmod +x "$2/usr/sbin/policy-rc.d"
}

# keep_root NAME RELEASE PACKAGE... makes $roots/NAME, unless it is there with just these packages.
keep_root() {
  local folder=$roots/$1 recipe="${*:2}"
  [[ ! -f $folder.recipe || $(<"$folder.recipe") != "$recipe" ]] || return 0
  rm -f "$folder.recipe"
  bootstrap "$2" "$folder"
  in_root "$folder" apt-get update -qq >&2
  in_root "$folder" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:3}" >/dev/null
  in_root "$folder" apt-get clean
  echo "$recipe" >"$folder.recipe"
}

keep_test_roots() {
  local release
  for release in "${!debian_suites[@]}"; do keep_root "$release" "$release" openssh-server; done
  keep_root debian13-slurm debian13 slurmctld slurmd slurm-client openssh-server openmpi-bin python3 openssl iproute2 \
    nftables procps
}
