//! Programs that must run, and what they print.

use crate::run;

/// Checks each program's output, given as words. A collection before every allocation must not change it.
#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (program, expected) in cases {
        let printed = run(program, &["--gc-stress"]).output().lines().collect::<Vec<_>>().join(" ");
        assert_eq!(printed, *expected, "{program}");
    }
}

#[test]
fn numbers() {
    check(&[
        ("print(-9223372036854775808); print(0xff + 1_000);", "-9223372036854775808 1255"),
        ("print(-9223372036854775808 % -1); print(1 - -2147483648);", "0 2147483649"),
        ("print(10 - 3 - 2); print(~5 ^ 1); print(-8 >> 1); print(- -3);", "5 -5 -4 3"),
        ("print(1.5e3); print(25e-2); print(7.5 % 2); print(-(1 / 2.0));", "1500.0 0.25 1.5 -0.5"),
        (
            "let n = 0.0 / 0.0; print(n == n); print(n != n); print(n <= 1.0); print(1 / 0.0);",
            "false true false inf",
        ),
        ("let x: float = 1; x += 1; let a: [float] = [1, 2.5]; print(x); print(a);", "2.0 [1.0, 2.5]"),
        ("print(float(3) / 2); print(int(3)); print(0.0 == -0.0);", "1.5 3 true"),
    ]);
}

#[test]
fn strings() {
    check(&[
        (r#"print("a\"b\\\u{e9}"); print(len("")); print("" + "" == "");"#, r#"a"b\é 0 true"#),
        (r#"let s = "a潮é🌊"; for (let i = len(s) - 1; i >= 0; i -= 1) print(s[i]);"#, "🌊 é 潮 a"),
        (r#"let a = "éa"; let b = "xü潮"; print(a[1] + b[2] + a[0] + b[1]);"#, "a潮éü"),
        (r#"print("ab" > "a"); print(str([true]) + str(1.0) + str("s"));"#, "true [true]1.0s"),
    ]);
}

#[test]
fn scopes_and_globals() {
    check(&[
        ("", ""),
        ("let x = 1; { let x = x + 1; print(x); } print(x); let x = true; print(x);", "2 1 true"),
        ("fn bump() { total += 1; } let total = 5; bump(); print(total);", "6"),
        ("let a = 1; fn f(): int { return a + b; } let b = 2; let a = 10; print(f());", "3"),
        ("print(f()); fn f(): int { return 1; }", "1"),
        ("fn len(x: int): int { return x; } let str = 2; print(len(str));", "2"),
        ("{ let x = 1; let f = fn(): int { return x; }; x = 2; print(f()); }", "2"),
        (
            "fn f(): int { fn g(n: int): int { if (n == 0) return 0; return n + g(n - 1); } return g(4); } print(f());",
            "10",
        ),
    ]);
}

#[test]
fn empty_arrays_and_nil_take_the_type_of_their_use() {
    check(&[
        ("let a = []; print(a); push(a, [\"x\" + \"y\"]); gc(); print(a);", "[] [[\"xy\"]]"),
        ("struct P { x: int } let a = []; fn add() { push(a, P { x: 3 }); } add(); print(a[0].x);", "3"),
        ("struct P { x: int } let p = nil; print(p); p = P { x: 1 }; print(p.x);", "nil 1"),
        ("fn none(): [string] { return []; } print(len(none()));", "0"),
    ]);
}

#[test]
fn structs_and_methods() {
    check(&[
        ("struct E {} let e = E {}; print(e); print(e == e); print(e == E {});", "E {} true false"),
        (
            "let a = A { b: B { n: 1 } }; a.b.n *= 5; print(a.b.n); struct A { b: B; } struct B { n: int; }",
            "5",
        ),
        (
            "struct S { k: int; fn f(a: int, b: int): int { return self.k * a - b; } } let f = S { k: 5 }.f; print(f(2, 3)); print(f);",
            "7 <function bound S.f>",
        ),
        (
            "struct S { n: int; fn g(): fn() { return fn() { self.n += 1; }; } } let s = S { n: 0 }; s.g()(); print(s.n);",
            "1",
        ),
    ]);
}

#[test]
fn operands_run_once_from_left_to_right() {
    let say = "fn say(n: int): int { print(n); return n; } struct P { x: int; y: int; }";
    check(&[
        (&format!("{say} print(P {{ y: say(1), x: say(2) }});"), "1 2 P { x: 2, y: 1 }"),
        (&format!("{say} let a = [5]; a[say(0)] -= say(1); print(a);"), "0 1 [4]"),
        (&format!("{say} say(1) == 1 || say(2) == 2; say(3) == 0 && say(4) == 4;"), "1 3"),
        ("let x = 1; fn f(): int { x = 10; return 0; } print(x + f());", "1"),
    ]);
}

#[test]
fn long_programs_are_not_deep() {
    let ones = vec!["1"; 100_000];
    let branches: String = (0..10_000).map(|n| format!("if (x == {n}) print({n}); else ")).collect();
    let globals: String = (0..70_000).map(|n| format!("let v{n} = {n};")).collect();
    check(&[
        (&format!("print({}); print(len([{}]));", ones.join("+"), ones.join(",")), "100000 100000"),
        (&format!("let x = 9999; {branches} {{}}"), "9999"),
        (&format!("{globals} v69999 += 1; print(v69999 + v1);"), "70001"),
        (&format!("print({}1{});", "(".repeat(1000), ")".repeat(1000)), "1"),
    ]);
}

#[test]
fn deep_recursion_and_long_lists_work() {
    let program = "struct L { next: L; }
        fn build(n: int): L { if (n == 0) return nil; return L { next: build(n - 1) }; }
        print(len(str(build(200000))));";
    assert_eq!(run(program, &[]).output(), "2400003\n");
}
