#!/usr/bin/env bash
# Prints the licence notices of the libraries that these files belong to, from this machine's copyright files.
# usage: notices.sh FILE...
set -euo pipefail

die() {
  echo "notices: $*" >&2
  exit 1
}

heading() { printf '\n\n======== %s ========\n\n' "$*"; }

# dpkg knows a file only by the path that its package gave, which may lack /usr or pass through a link.
package_of() {
  local path owner real
  real=$(realpath "$1")
  for path in "$real" "${real#/usr}" "$(realpath --no-symlinks "$1")"; do
    if owner=$(dpkg-query --search "$path" 2>/dev/null); then
      owner=${owner%%[, ]*}
      echo "${owner%:}"
      return
    fi
  done
  return 1
}

# By title, so that the files of one source package share a notice.
declare -A notices files
for file in "$@"; do
  [[ -f $file ]] || die "there is no $file"
  if [[ -f $file.copyright ]]; then
    title=${file##*/} notice=$file.copyright
  elif package=$(package_of "$file"); then
    title=$(dpkg-query --show --showformat '${source:Package} ${source:Version}' "$package")
    notice=/usr/share/doc/${package%:*}/copyright
    [[ -s $notice ]] || die "$notice is missing; reinstall ${package%:*} with its documentation"
  else
    die "$file is from no Debian package, so its licence is unknown; put its notice in $file.copyright"
  fi
  notices[$title]=$notice
  files[$title]+=" ${file##*/}"
done
((${#notices[@]} > 0)) || die "no files were named"
mapfile -t titles < <(printf '%s\n' "${!notices[@]}" | LC_ALL=C sort)
mapfile -t licences < <(grep -ho 'common-licenses/[A-Za-z0-9.+-]*[A-Za-z0-9]' "${notices[@]}" | LC_ALL=C sort -u)

# shellcheck source=/dev/null
cat <<TEXT
The notices of other people's code in plaunch's programs. They say nothing of plaunch's own code.

It was built on $(. /etc/os-release && echo "$PRETTY_NAME") with these source packages, at these versions:

$(for title in "${titles[@]}"; do echo "  $title:${files[$title]}"; done)

There, "apt-get source NAME=VERSION" fetches each. Where glibc (libc.a) is listed, it is linked statically under the
LGPL. Section 6 of that licence, below, sets terms for passing the programs on: they cover glibc's source, and the
means to link the programs with another glibc, such as plaunch's source.
TEXT
for title in "${titles[@]}"; do
  heading "$title"
  cat "${notices[$title]}"
done
for licence in "${licences[@]}"; do
  heading "/usr/share/$licence"
  cat "/usr/share/$licence" || die "a notice refers to /usr/share/$licence, which this machine lacks"
done
