//! Writes `include/tidemark.h` from the exports in `src/abi/native`.

use std::path::{Path, PathBuf};

/// The modules that declare the header's functions and the types that those use.
const SOURCES: &[&str] = &["src/abi/native/mod.rs", "src/collect/stats.rs"];

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn generate() -> Vec<u8> {
    let config = cbindgen::Config::from_file(in_repository("crates/header/cbindgen.toml"))
        .expect("a valid configuration");
    let builder = cbindgen::Builder::new().with_config(config);
    let builder = SOURCES.iter().fold(builder, |builder, source| builder.with_src(in_repository(source)));
    let mut header = Vec::new();
    builder.generate().expect("sources that parse").write(&mut header);
    header
}

fn main() -> std::io::Result<()> {
    std::fs::write(in_repository("include/tidemark.h"), generate())
}

#[test]
fn header_is_up_to_date() {
    let committed = std::fs::read(in_repository("include/tidemark.h")).expect("the header exists");
    assert!(committed == generate(), "include/tidemark.h is stale: run `cargo run -p tidemark-header`");
}
