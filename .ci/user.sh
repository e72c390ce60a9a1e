# shellcheck shell=bash
# What the checks of an installation share.

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# prints TEXT COMMAND...: the command must succeed, and print exactly TEXT.
prints() {
    local output
    output=$("${@:2}") || fail "${*:2} failed"
    [[ $output == "$1" ]] || fail "${*:2} printed '$output', not '$1'"
}

# build COMPILER SOURCE PROGRAM PKG_CONFIG_ARGUMENT...
build() {
    local flags
    read -ra flags <<<"$(pkg-config --cflags --libs "${@:4}")"
    [[ $4 != --static ]] || flags+=(-static)
    "$1" -g -Wall -Wextra -Werror "$2" -o "$3" "${flags[@]}"
}
