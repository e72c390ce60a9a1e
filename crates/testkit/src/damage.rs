//! Seeded damage to a text, for testing parsers.

use std::env;

use fastrand::Rng;

/// What parsers tend to trip over.
const PIECES: [&str; 24] = [
    "\"",
    "\\",
    "'",
    "`",
    ",@",
    "(",
    ")",
    "[",
    "{",
    "}",
    ".",
    "#",
    "#\\",
    ";",
    "/*",
    "-",
    "\0",
    "\r",
    "\n",
    "\u{feff}",
    "é\u{301}🦀",
    "1e999",
    "99999999999999999999",
    "\\u{d800}",
];

/// Copies of `text`, each with a few cuts, repeats and insertions. `FUZZ_CASES` overrides their `count`.
pub fn damaged(text: &str, count: u64) -> impl Iterator<Item = String> {
    let count = env::var("FUZZ_CASES").map_or(count, |cases| cases.parse().expect("FUZZ_CASES is a number"));
    (0..count).map(move |seed| {
        let (mut rng, mut text) = (Rng::with_seed(seed), text.to_owned());
        for _ in 0..rng.u8(1..4) {
            let start = text.floor_char_boundary(rng.usize(..=text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..12));
            let piece = PIECES[rng.usize(..PIECES.len())];
            match rng.u8(..10) {
                0 => text.truncate(start),
                1 => text.insert_str(start, &piece.repeat(3000)),
                2 | 3 => text.extend_from_within(start..end),
                4..=6 => text.replace_range(start..end, ""),
                _ => text.insert_str(start, piece),
            }
        }
        text
    })
}
