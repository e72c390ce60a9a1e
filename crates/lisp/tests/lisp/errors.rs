//! Every mistake ends in a message that says where it is, and in status 1.

use crate::{fails, feed, run};

#[test]
fn an_error_shows_its_place_and_keeps_earlier_output() {
    for run in run(&[], "(print 'before)\n(define (é x)\n  (car x))\n(list (é 5))") {
        let expected =
            "error: expected a pair, found 5\n --> /dev/stdin:3:3\n  |\n3 |   (car x))\n  |   ^^^^^^^\n";
        assert_eq!(
            (run.status.code(), run.stdout.as_str(), run.stderr.as_str()),
            (Some(1), "before\n", expected)
        );
    }
}

#[test]
fn malformed_source() {
    for (program, message) in [
        ("(a (b)", "this `(` is never closed"),
        ("a)", "unexpected `)`"),
        ("\"abc\\", "this string is never closed"),
        (r#""a\q""#, "unknown escape"),
        ("'", "nothing follows this quote"),
        ("'(. a)", "unexpected `.`"),
        ("'(a .)", "unexpected `)`"),
        ("'(a . b c)", "only one form may follow a dot"),
        ("`a", "unexpected ```"),
        ("1.5", "only whole numbers"),
        ("4611686018427387904", "integer overflow"),
        ("(+ 1 . 2)", "a dotted list cannot be evaluated"),
        ("(quote)", "expected `(quote FORM)`"),
        ("(if 1 2 3 4)", "expected `(if TEST THEN [ELSE])`"),
        ("(cond 1)", "expected a clause"),
        ("(let ((a)) a)", "expected a binding"),
        ("(let ((a 1)))", "expected `(let"),
        ("(lambda (a a) a)", "`a` is bound twice"),
        ("(lambda (1) 1)", "expected the name of a variable"),
        ("(define (f))", "this function has no body"),
        ("(lambda () (if t (define a 1)))", "must stand directly in a body"),
        ("(set! t 1)", "`t` is a constant"),
    ] {
        feed(&[&["/dev/stdin"]], program).assert_fails(message);
    }
}

#[test]
fn failures_while_running() {
    for (program, message) in [
        ("missing", "`missing` is not defined"),
        ("(set! missing 1)", "`missing` is not defined"),
        ("(letrec ((a b) (b 1)) a)", "`b` is not defined"),
        ("(1 2)", "expected a function to call, found 1"),
        ("(define (f a) a) (f 1) (f)", "`f` takes 1 argument, but was given 0"),
        ("((lambda (a b . c) a) 1)", "this function takes at least 2 arguments, but was given 1"),
        ("(car 1 2 3 4 5)", "`car` takes 1 argument, but was given 5"),
        ("(cdr nil)", "expected a pair, found nil"),
        ("(set-car! \"a\" 1)", "expected a pair, found \"a\""),
        ("(if (< 1 'a) 1 2)", "expected a number, found a"),
        ("(+ 1 2 nil)", "expected a number, found nil"),
        ("(/ 1 0)", "division by zero"),
        ("(remainder 1 0)", "division by zero"),
        ("(string-append \"a\" 1)", "expected a string, found 1"),
        ("(let ((p (list 1))) (apply + (set-cdr! p p)))", "ends in nil, found #0=(1 . #0#)"),
        ("(let f ((n 99) (x 1)) (if (= n 0) (+ x 1) (f (- n 1) (cons x x))))", "(((...\n"),
        ("(error \"too big:\" '(1 2))", "error: too big: (1 2)"),
    ] {
        fails(program, message);
    }
}

#[test]
fn overflow() {
    let (max, min) = ((1_i64 << 62) - 1, -(1_i64 << 62));
    for (operator, left, right) in
        [("+", max, 1), ("-", min, 1), ("*", max, max), ("*", min, -1), ("/", min, -1)]
    {
        fails(&format!("((lambda (a b) ({operator} a b)) {left} {right})"), "error: integer overflow");
    }
}

#[test]
fn runaway_recursion() {
    fails("(define (f n) (+ 1 (f n))) (f 0)", "the recursion is too deep\n --> /dev/stdin:1:20");
    fails("(define (f) (+ 1 (apply f nil))) (f)", "the recursion is too deep");
}

#[test]
fn deeply_nested_source() {
    for opener in ["(", "'", "(a . "] {
        fails(&opener.repeat(100_000), "forms are nested more than 10000 deep");
    }
}

#[test]
fn a_missing_file() {
    feed(&[&["no-such.zl"]], "").assert_fails("cannot read no-such.zl");
}
