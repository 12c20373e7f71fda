# shellcheck shell=bash disable=SC2154
# Follows the README in a root that has nothing but apt.

# test_in_fresh_root RELEASE [PYTEST_ARGUMENT]... After a failure the root stays, to be looked at.
test_in_fresh_root() {
  local folder=$roots/fresh-$1 ranks
  scripts/install-deps --debootstrap
  [[ -n $(debian_mirror) ]] || apt-get update -qq >&2
  umask 022
  bootstrap "$1" "$folder"
  mkdir "$folder/srv/plaunch"
  git ls-files -z | tar --create --null --files-from - --ignore-failed-read | tar --extract -C "$folder/srv/plaunch"
  ranks=$(in_root "$folder" env --chdir /srv/plaunch scripts/run -np 2 hostname)
  [[ $ranks == "$HOSTNAME"$'\n'"$HOSTNAME" ]] || { echo "scripts/run -np 2 hostname printed: $ranks" >&2 && return 1; }
  in_root "$folder" env --chdir /srv/plaunch scripts/test "${@:2}"
  remove_root "$folder"
  echo "Both of the README's commands passed in a fresh root of $1."
}
