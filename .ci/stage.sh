# shellcheck shell=bash
# stage CARGO_TEST_ARGUMENT...: builds those tests, and moves what their programs need to a new temporary
# directory, TESTKIT_DIR. Unlike a checkout under a home directory, every user can read it.
stage() {
    local argument build=()
    for argument; do
        [[ $argument != -- ]] || break
        build+=("$argument")
    done
    cargo test --locked --quiet --no-run "${build[@]}"
    umask 022
    TESTKIT_DIR=$(mktemp -d -t tidemark-tests.XXXXXX)
    export TESTKIT_DIR TESTKIT_LIBRARIES=$TESTKIT_DIR/built
    chmod 755 "$TESTKIT_DIR"
    mkdir "$TESTKIT_LIBRARIES"
    cp "${CARGO_TARGET_DIR:-target}/${CARGO_BUILD_TARGET:-}"/debug/deps/libtidemark*.{so,a} "$TESTKIT_LIBRARIES"
}
