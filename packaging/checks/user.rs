//! A Rust project that depends on the library.

fn main() {
    for _ in 0..100_000 {
        tidemark::allocate(tidemark::Kind::SCANNED, 1000).expect("out of memory");
    }
    println!("{}", if tidemark::stats().collections > 0 { "ok" } else { "wrong" });
}
