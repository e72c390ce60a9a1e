//! Seeded random programs, against a model written in Rust.

use fastrand::Rng;

use crate::run;

const VARIABLES: [(&str, i64); 3] = [("a", 7), ("b", -3), ("c", 100_000)];

/// An `int` expression and its value, or `None` if it would overflow or divide by zero.
fn number(rng: &mut Rng, depth: u32) -> Option<(String, i64)> {
    if depth == 0 || rng.u8(..4) == 0 {
        let literal = rng.choice([0, 1, -1, 7, 32_768, -2_147_483_648, 5_000_000_000])?;
        let (name, value) = rng.choice(VARIABLES)?;
        return Some(if rng.bool() { (name.into(), value) } else { (literal.to_string(), literal) });
    }
    let ((left, a), (right, b)) = (number(rng, depth - 1)?, number(rng, depth - 1)?);
    let (symbol, value) = rng.choice([
        ("+", a.checked_add(b)),
        ("-", a.checked_sub(b)),
        ("*", a.checked_mul(b)),
        ("/", a.checked_div(b)),
        ("%", a.checked_rem(b)),
    ])?;
    Some((format!("({left} {symbol} {right})"), value?))
}

fn condition(rng: &mut Rng, depth: u32) -> Option<(String, bool)> {
    let (left, (symbol, value), right) = if depth == 0 || rng.bool() {
        let ((left, a), (right, b)) = (number(rng, 2)?, number(rng, 1)?);
        let tests =
            [("<", a < b), ("<=", a <= b), ("==", a == b), ("!=", a != b), (">=", a >= b), (">", a > b)];
        (left, rng.choice(tests)?, right)
    } else {
        let ((left, a), (right, b)) = (condition(rng, depth - 1)?, condition(rng, depth - 1)?);
        (left, rng.choice([("&&", a && b), ("||", a || b), ("== !", a != b)])?, right)
    };
    Some((format!("({left} {symbol} {right})"), value))
}

/// Fused instructions and the jumps around them must compute what the plain ones would.
#[test]
fn expressions_agree_with_rust() {
    let mut rng = Rng::with_seed(1);
    let mut program: String = VARIABLES.map(|(name, value)| format!("let {name} = {value};\n")).concat();
    let mut expected = String::new();
    let cases = std::iter::repeat_with(|| condition(&mut rng, 2).zip(number(&mut rng, 3))).flatten();
    for ((test, passes), (term, value)) in cases.take(2000) {
        program += &format!("{{ let x = 1; if {test} x += {term}; else x = {term}; print(x); }}\n");
        expected += &format!("{}\n", value + i64::from(passes));
    }
    assert_eq!(run(program, &[]).output(), expected);
}

/// The runtime trusts the compiler, so whatever the compiler lets through must be safe to run.
#[test]
fn damaged_programs_never_crash() {
    let words: Vec<_> =
        include_str!("../../samples/tour.na").split_inclusive([' ', '(', ')', ';', '.']).collect();
    let mut rng = Rng::with_seed(2);
    for _ in 0..300 {
        let mut damaged = words.clone();
        damaged[rng.usize(..words.len())] = words[rng.usize(..words.len())];
        let run = run(damaged.concat(), &["--max-heap=16M"]);
        assert!(matches!(run.status.code(), Some(0 | 1)), "{run:?}\n{}", damaged.concat());
    }
}
