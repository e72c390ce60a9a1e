//! The REPL, through a pipe.

use crate::{ENGINES, feed};

#[test]
fn forms_may_span_lines_or_share_one() {
    for engine in ENGINES {
        let input = "(define (f x) ; (\n\n  (list x \"a)\nb\"))\n1 (f\n2) '\nx\n";
        feed(&[engine], input).assert_prints("f\n1\n(2 \"a)\\nb\")\nx");
    }
}

#[test]
fn the_session_goes_on_after_an_error() {
    for engine in ENGINES {
        let run = feed(&[engine], "(define (f x) (car x))\n(f 1)\n)\n(f '(2))\n(f");
        assert_eq!(run.stdout, "f\n2\n");
        for message in ["1 | (define (f x) (car x))", "unexpected `)`", "never closed"] {
            run.assert_fails(message);
        }
    }
}

#[test]
fn the_session_goes_on_after_running_out_of_memory() {
    for engine in ENGINES {
        let input = "(let grow ((x nil)) (grow (cons x x)))\n(length (list 1 2 3))\n";
        let run = feed(&[engine, &["--cells", "1000"]], input);
        run.assert_fails("out of memory");
        assert_eq!(run.stdout, "3\n");
    }
}

#[test]
fn redefining_a_primitive_reaches_code_that_has_run() {
    for engine in ENGINES {
        let input = "(define (f) (car '(1 2)))\n(f)\n(define car cdr)\n(f)\n";
        feed(&[engine], input).assert_prints("f\n1\ncar\n(2)");
    }
}
