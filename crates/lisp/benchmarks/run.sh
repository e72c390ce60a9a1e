#!/bin/bash
# Times each program here on the evaluator, on the JIT and on Guile 3, and prints a Markdown table.
# The programs are written in the part of the language that is also Scheme, so all three run one text.
#
# Usage: run.sh [path of tidemark-lisp]
set -euo pipefail

here=$(dirname "$(realpath "$0")")
lisp=${1:-$here/../../../target/release/tidemark-lisp}
rounds=3
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
export XDG_CACHE_HOME=$scratch

# Prints the median seconds and the peak memory of a command, which must print the expected output.
measure() {
    for _ in $(seq "$rounds"); do
        /usr/bin/time -f '%e %M' -o "$scratch/time" "$@" >"$scratch/output"
        cmp "$scratch/output" "$scratch/expected" >&2 || exit
        cat "$scratch/time"
    done | sort -n | awk -v middle=$(((rounds + 1) / 2)) 'NR == middle { printf "%s s, %.0f MB", $1, $2 / 1024 }'
}

echo '| Program | Evaluator | JIT | Guile |'
echo '|---|---|---|---|'
for program in "$here"/*.zl; do
    guile=(guile -c '(display (load (cadr (command-line)))) (newline)' "$program")
    # Guile compiles the program on this first run, which is not timed.
    "${guile[@]}" >"$scratch/expected" 2>"$scratch/log" || { cat "$scratch/log" >&2; exit 1; }
    evaluator=$(measure "$lisp" "$program")
    jit=$(measure "$lisp" --jit "$program")
    peer=$(measure "${guile[@]}")
    echo "| $(basename "$program") | $evaluator | $jit | $peer |"
done
