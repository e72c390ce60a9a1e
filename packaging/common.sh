# shellcheck shell=bash disable=SC2034
# What the scripts in this directory share. Their settings come from the environment, as the Makefile sets it.

set -euo pipefail
umask 022

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# Make leaves a tilde as it is.
absolute() {
    realpath --canonicalize-missing --no-symlinks -- "${1/#\~/${HOME:-}}"
}

source_dir=$(absolute "$(dirname "${BASH_SOURCE[0]}")/..")
build=$(absolute "${BUILD:-$source_dir/target/release}")
prefix=$(absolute "${PREFIX:-/usr/local}")
libdir=$(absolute "${LIBDIR:-$prefix/lib}")
destdir=${DESTDIR:+$(absolute "$DESTDIR")}
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$source_dir/Cargo.toml")
libc=${LIBC:-glibc}
programs=(tidemark tidemark-vm tidemark-lisp)
[[ $libc == glibc ]] || programs=()

# Makes the loader see a change to the system's libraries. musl's has no cache.
refresh_loader_cache() {
    if [[ $libc == glibc && -z $destdir && $EUID == 0 && ($prefix == /usr || $prefix == /usr/local) ]]; then
        ldconfig
    fi
}
