#!/bin/sh
# The one command that a parent runs on a new host: it finds or receives the daemon, and becomes it.
# All that varies arrives on stdin. The script is joined into one single-quoted line that bash, dash, tcsh
# and fish must read alike, so it has no single quote, exclamation mark or backslash, and comments stand
# on lines of their own.

say() {
  echo "PLAUNCH:$*"
}

say started

# A login script may have left the usual folders out.
login_path=$PATH
PATH=$PATH:/usr/bin:/bin

# A login script may have left a process that reads our stdin. We open the pipe anew, and make its old
# opening non-blocking, so that such a reader fails at the first empty read.
if [ -p /proc/self/fd/0 ] && [ -r /proc/self/fd/0 ]; then
  exec 3</proc/self/fd/0
  dd iflag=nonblock count=0 2>/dev/null
  exec <&3 3<&-
fi

# The request is repeated until we answer, since others may have read some or all of it. Two like lines
# are whole.
line=
until [ "$line" = "${last-}" ] && [ "${line%% *}" = "#plaunch" ]; do
  last=$line
  IFS= read -r line || { say deaf && exit; }
done
line=${line#* }
mode=${line%% *} line=${line#* }
build=${line%% *} line=${line#* }
size=${line%% *} installed=${line#* }

# Enters the folder $1, and succeeds if only this user or root can have written to it or to those above
# it. With $2, the same must hold for that file in it, which must have the daemon's size.
trusted() {
  cd -P "$1" 2>/dev/null || return 1
  file=$2
  set -- "/proc/$$" "./$file" /
  part=$PWD
  while [ -n "${part#/}" ]; do
    set -- "$@" "$part"
    part=${part%/*}
  done
  facts=$(stat -c "%u 0x%f %s" "$@" 2>/dev/null) || return 1
  # shellcheck disable=SC2086
  set -- $facts
  me=$1
  shift 3
  [ -z "$file" ] || [ "$3" = "$size" ] || return 1
  while [ $# -gt 0 ]; do
    [ "$1" = 0 ] || [ "$1" = "$me" ] || return 1
    # Not writable by group or others, or else a sticky folder such as /tmp.
    [ $(($2 & 022)) = 0 ] || [ $(($2 & 0171000)) = $((041000)) ] || return 1
    shift 3
  done
}

run_if_trusted() {
  [ -x "$1/$2" ] && trusted "$1" "$2" && PATH=$login_path exec "$PWD/$2" --link
}

# Enters the cache $1, unless that is a link, which another user may have made. The last test is for one
# that appears meanwhile.
enter_cache() {
  [ -L "$1" ] && return 1
  cd -P "${1%/*}/" 2>/dev/null || return 1
  above=${PWD%/}
  cd -P "./${1##*/}" 2>/dev/null && [ "$PWD" = "$above/${1##*/}" ]
}

run_from() {
  say at "$1"
  enter_cache "$1" && run_if_trusted . "$build"
}

receive_into() {
  say at "$1"
  (umask 077 && mkdir -p "$1") 2>/dev/null
  enter_cache "$1" || return
  trusted . || return
  new=$(mktemp part.XXXXXX 2>/dev/null) || return
  # The test fails on a noexec mount.
  if chmod 700 "$new" && [ -x "$new" ]; then
    say upload "$(uname -m)"
    until [ "$line" = "#upload" ]; do
      read -r line || break
    done
    line=
    # On a full disk the second cat takes the rest, so that we can ask again for another folder.
    head -c "$size" | {
      cat >"$new"
      cat >/dev/null
    } 2>/dev/null
    if trusted . "$new"; then
      # A link, not a rename: on a shared file system other hosts may be running an earlier copy.
      { [ "$mode" = usual ] && trusted . "$build"; } || rm -f "$build"
      ln "$new" "$build" 2>/dev/null || [ -e "$build" ] || mv "$new" "$build"
      rm -f "$new"
      # The two builds before this one stay, for jobs that are still running them.
      # shellcheck disable=SC2010
      ls -dt orted-* | grep -x "orted-[0-9a-f-]*" | tail -n +4 | xargs rm -f 2>/dev/null
      find . -maxdepth 1 -type f -regex "./part[.][0-9A-Za-z]*" -mmin +60 -delete
      run_if_trusted . "$build"
    fi
  fi
  rm -f "$new"
}

each_cache() {
  case $XDG_CACHE_HOME in /*) cache=$XDG_CACHE_HOME ;; *) cache=$HOME/.cache ;; esac
  "$1" "$cache/plaunch"
  user=$(id -u)
  for parent in /var/tmp /tmp /dev/shm; do
    "$1" "$parent/plaunch-$user"
  done
}

say at "$installed"
if [ "${mode%%:*}" = prefix ]; then
  # The mode ends in the parent's architecture. On another, the folder may hold the parent's own build.
  machine=$(uname -m)
  [ "$mode" = "prefix:$machine" ] || "$installed" </dev/null >/dev/null 2>&1
  [ $? = 126 ] && [ -x "$installed" ] && say foreign "$machine" && exit
  [ -x "$installed" ] && PATH=$login_path exec "$installed" --link
  say missing
  exit
fi
if [ "$mode" = usual ]; then
  run_if_trusted "${installed%/*}" "${installed##*/}"
  each_cache run_from
fi
each_cache receive_into
say nowhere
