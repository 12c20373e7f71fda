# shellcheck shell=bash
# What the project's scripts share.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# Outside the checkout, since the testbed's user must be able to read it.
export PLAUNCH_TEST_TOOLS=${PLAUNCH_TEST_TOOLS:-/opt/plaunch-test-tools}

# build_in FOLDER [CMAKE_OPTION]...
build_in() {
  cmake -S "$root" -B "$root/$1" -G Ninja --log-level=WARNING "${@:2}" >/dev/null
  rebuild "$1"
}

# rebuild FOLDER [CMAKE_BUILD_OPTION]... shows only warnings and errors. Ninja has --quiet only from 1.11.
# glibc warns of each look-up function in a static program; common/sys/name_service.hpp is the answer.
rebuild() {
  cmake --build "$root/$1" --parallel "$(nproc)" "${@:2}" |
    sed -E -e '/^(\[[0-9]+\/|ninja: no work|-- )/d' -e '/ld: .*: in function .*:$/ { N; /in statically linked app/d }' \
      -e '/in statically linked app/d' >&2
}
