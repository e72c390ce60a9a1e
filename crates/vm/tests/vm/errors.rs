//! Programs that must fail, with a message and a place.

use crate::run;

/// Each program has a `@` just before the place to blame.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (marked, message) in cases {
        let (before, after) = marked.split_once('@').unwrap();
        let run = run(format!("{before}{after}"), &["--max-heap=16M"]);
        run.assert_fails(message);
        run.assert_fails(&format!(".na:1:{}\n", before.chars().count() + 1));
    }
}

#[test]
fn an_error_shows_its_line_after_the_output_so_far() {
    let run = run("\u{feff}print(1);\r\n\r\n\tprint(\"é\" + str(1 / 0));\r\n", &[]);
    run.assert_fails(".na:3:20\n");
    run.assert_fails("print(\"é\" + str(1 / 0));");
    assert_eq!(run.stdout, "1\n");
}

#[test]
fn bad_syntax() {
    check(&[
        ("let x = 1@ print(x);", "expected `;`"),
        ("print(1 +@);", "expected an expression, found `)`"),
        ("print(1 @2);", "expected `,` or `)`"),
        ("fn f() @{ print(1);", "no closing `}`"),
        ("fn f(x@) {}", "expected `:` and a type"),
        ("print(@\"abc);", "no closing quote"),
        ("print(\"a@\\q\");", "unknown escape"),
        ("@/* open", "no `*/`"),
        ("let x = @$;", "unexpected character `$`"),
        ("print(@12ab);", "malformed number"),
        ("print(@9223372036854775808);", "does not fit"),
        ("print(@1e999);", "does not fit"),
        ("{ @struct S {} }", "top level"),
    ]);
}

#[test]
fn bad_types_and_names() {
    check(&[
        ("print(@x);", "`x` is not declared"),
        ("fn f() { @g(); }", "`g` is not declared"),
        ("let x: @Int = 1;", "no type `Int`"),
        ("let x: [@void] = [];", "only a function's result"),
        ("let x = @print(1);", "expected a value"),
        ("let x = [@print(1)];", "found `void`"),
        ("let x = 1; x = @\"a\";", "expected `int`, found `string`"),
        ("let x = 1; x += @0.5;", "expected `int`, found `float`"),
        ("print(\"a\" @+ 1);", "`str(x)`"),
        ("print(true @< false);", "does not apply"),
        ("print(@-\"a\");", "does not apply"),
        ("if (@1) {}", "expected `bool`"),
        ("let a: [int] = @nil;", "found `nil`"),
        ("let a = []; push(a, @a);", "expected `_`, found `[_]`"),
        ("let a = []; push(a, 1); push(a, @\"s\");", "expected `int`"),
        ("let a = []; print(a[0] @== a[1]);", "not known yet"),
        ("let s = \"a\"; @s[0] = \"b\";", "cannot be changed"),
        ("fn f() {} @f = f;", "can be assigned"),
        ("let x = 1; @x();", "expected a function"),
        ("let p = @print;", "can only be called"),
        ("fn f(x: int) {} @f();", "expected 1 argument, found 0"),
        ("fn f(x: int): int { if (x > 0) return 1; @}", "without a `return`"),
        ("fn f(): int { while (true) break; @}", "without a `return`"),
        ("fn f(): int { @return; }", "expected `int`, found `void`"),
        ("fn f() {} fn @f() {}", "already a function"),
        ("fn f(a: int, @a: int) {}", "already a parameter"),
        ("struct S { a: int; fn @a() {} }", "already a member"),
        ("struct S { a: int; } @S {};", "`a` of `S` is missing"),
        ("struct S { a: int; } S { a: 1, @a: 2 };", "given twice"),
        ("struct S {} S {}.@b;", "no field or method `b`"),
        ("while (true) { fn f() { @break; } }", "not inside a loop"),
        ("@return;", "not inside a function"),
    ]);
}

#[test]
fn faults_while_running() {
    check(&[
        ("let x = 9223372036854775807; x = x @+ 1;", "integer overflow"),
        ("let x = 9223372036854775807; x = x @+ x;", "integer overflow"),
        ("let x = -9223372036854775808; print(x @- 1);", "integer overflow"),
        ("let x = -9223372036854775808; print(@-x);", "integer overflow"),
        ("let x = -9223372036854775808; print(x @/ -1);", "integer overflow"),
        ("let x = 4294967296; print(x @* x);", "integer overflow"),
        ("print(@int(1e19));", "integer overflow"),
        ("let x = 0; print(1 @% x);", "division by zero"),
        ("print(1 @<< 64);", "cannot shift by 64"),
        ("let a = [1]; print(@a[1]);", "index 1 is out of bounds: the length is 1"),
        ("let a = [1]; @a[-1] = 0;", "index -1"),
        ("print(@\"é\"[1]);", "index 1"),
        ("let a: [int] = []; @pop(a);", "empty array"),
        ("struct S { a: int; } let s: S = nil; print(s.@a);", "`nil`"),
        ("struct S { fn f() {} } let s: S = nil; s.@f();", "`nil`"),
        ("let f: fn() = nil; @f();", "`nil`"),
        ("f(); let s = \"a\"; fn f() { print(@s); }", "before its `let`"),
    ]);
}

#[test]
fn exhaustion_is_an_error() {
    check(&[
        ("fn f() { @f(); } f();", "stack overflow"),
        ("fn f(a: int, b: int): int { return 1 + @f(a, b); } f(1, 2);", "stack overflow"),
        ("let s = \"x\"; while (true) s = s @+ s;", "out of memory"),
        ("let a = []; while (true) @push(a, 1);", "out of memory"),
        ("struct L { next: L; } let l: L = nil; while (true) l = @L { next: l };", "out of memory"),
    ]);
}

#[test]
fn deep_nesting_is_an_error() {
    let shapes = [
        ("", "("),
        ("", "["),
        ("", "{"),
        ("", "!"),
        ("", "f("),
        ("f", "()"),
        ("", "1 + ("),
        ("", "S { a: "),
        ("", "if (true) "),
        ("", "for (;;) "),
        ("", "fn f() {"),
        ("", "let f = fn() {"),
        ("let x: ", "["),
        ("let x: ", "fn(): "),
    ];
    for (start, level) in shapes {
        run(format!("{start}{}", level.repeat(20_000)), &[]).assert_fails("nested too deeply");
    }
}
