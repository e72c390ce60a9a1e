//! Provides the libraries that `tidemark` loads into programs.
//!
//! In a checkout, Cargo builds the collector anyway, and this adds only the stand-in for libgc beside it.
//! `cargo install` copies nothing but executables, so there the libraries are built here and embedded.

use std::env;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

include!("src/libraries/names.rs");

fn main() {
    println!("cargo::rerun-if-changed=src/libraries/names.rs");
    println!("cargo::rerun-if-env-changed=TIDEMARK_EMBED");
    let out = PathBuf::from(variable("OUT_DIR"));
    let stand_in = build_stand_in(&out);
    let mut embedded = Vec::new();
    if env::var("TIDEMARK_EMBED").is_ok_and(|value| value == "0") {
        place_beside_executable(&out, &stand_in);
    } else {
        let built = build_libraries(&out);
        embedded = vec![
            (COLLECTOR, built.join("libtidemark.so")),
            (MALLOC, built.join(MALLOC)),
            (STAND_IN, stand_in),
        ];
    }

    let mut hasher = DefaultHasher::new();
    let mut files = String::new();
    for (name, path) in embedded {
        fs::read(&path).expect("a library was built").hash(&mut hasher);
        files += &format!("({name:?}, include_bytes!({path:?})),");
    }
    let source = format!(
        "const FILES: &[(&str, &[u8])] = &[{files}];\nconst DIGEST: &str = \"{:016x}\";\n",
        hasher.finish()
    );
    fs::write(out.join("embedded.rs"), source).expect("OUT_DIR is writable");
}

/// Builds an empty `libgc.so.1` that needs the collector in the directory above its own.
///
/// Unlike a copy it cannot give a process two collectors. Unlike a link it has libgc's soname, so once it is
/// preloaded the loader looks no further for libgc, not even along a `DT_RPATH`.
fn build_stand_in(out: &Path) -> PathBuf {
    let empty_library = |soname: &str, more: &[&str]| {
        let mut linker = Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()));
        linker.args(["-shared", "-nostdlib", "-xc", "/dev/null", "-xnone", "-o", soname]);
        succeed(linker.arg(format!("-Wl,-soname,{soname}")).args(more).current_dir(out));
        out.join(soname)
    };
    // The linker takes only the soname from this one, so the collector need not be built first.
    empty_library(COLLECTOR, &[]);
    empty_library("libgc.so.1", &["-Wl,--no-as-needed,-rpath,$ORIGIN/..", COLLECTOR])
}

fn place_beside_executable(out: &Path, stand_in: &Path) {
    let profile = out.ancestors().nth(3).expect("OUT_DIR is PROFILE/build/PACKAGE/out");
    let target = profile.join(STAND_IN);
    fs::create_dir_all(target.parent().expect("the stand-in has a directory"))
        .expect("the target is writable");
    // A program may be running on the old file, so it is replaced and not rewritten.
    fs::rename(stand_in, &target).expect("the target is writable");
    // These may be there already, which is as good.
    let _ =
        symlink(target.file_name().expect("the stand-in has a name"), target.with_file_name("libgc.so.1"));
    let _ = symlink("libtidemark.so", profile.join(COLLECTOR));
}

/// Builds both libraries, and returns their directory.
fn build_libraries(out: &Path) -> PathBuf {
    for source in ["../../src", "../../build.rs", "../../Cargo.toml", "../../Cargo.lock", "../malloc"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let target = variable("TARGET");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args([
        "build",
        "--locked",
        "--release",
        "--package",
        "tidemark-gc",
        "--package",
        "tidemark-malloc",
    ]);
    cargo.args(["--target", &target, "--target-dir"]).arg(out.join("target"));
    // The outer build holds the lock on its own build directory.
    succeed(cargo.env("CARGO_BUILD_BUILD_DIR", out.join("target")));
    out.join("target").join(target).join("release")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"))
}

fn succeed(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}
