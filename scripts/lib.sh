# shellcheck shell=bash
# Shared by the scripts in this directory.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "${0##*/}: $*"
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo "$@"
    fi
}

# Prints the comment at the top of the running script, and exits, if the argument asks for help.
offer_help() {
    if [[ ${1-} == -h || ${1-} == --help ]]; then
        sed -n '2,/^[^#]/s/^# \?//p' "$0"
        exit 0
    fi
}

# The directory of a build variant: release, asan, tsan or coverage.
build_dir() {
    local parent=${PGCARPOOL_BUILD_ROOT:-$root}
    if [[ $1 == release ]]; then
        echo "$parent/build"
    else
        echo "$parent/build-$1"
    fi
}

# configure VARIANT [MESON OPTION...]
configure() {
    local variant=$1 dir options
    shift
    case $variant in
    release) options=() ;;
    asan) options=(-Dbuildtype=debugoptimized -Db_lto=false '-Db_sanitize=address,undefined') ;;
    tsan) options=(-Dbuildtype=debugoptimized -Db_lto=false -Db_sanitize=thread) ;;
    coverage) options=(-Dbuildtype=debug -Db_lto=false -Db_coverage=true -Dc_args=-fprofile-update=atomic) ;;
    *) die "unknown build \"$variant\": use release, asan, tsan or coverage" ;;
    esac
    dir=$(build_dir "$variant")
    if [[ -e $dir/build.ninja ]]; then
        options+=(--reconfigure)
    fi
    quietly meson setup "${options[@]}" "$@" "$dir" "$root"
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    if ! output=$("$@" 2>&1); then
        say "$output"
        return 1
    fi
}

# The sanitizers of GCC 12 and clang 14 crash under the wider address randomisation of recent kernels. Containers
# may forbid turning it off.
without_randomisation() {
    if setarch -R true 2>/dev/null; then
        setarch -R "$@"
    else
        "$@"
    fi
}
