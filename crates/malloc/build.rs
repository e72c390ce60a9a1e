//! Makes the library need `libtidemark.so.0` from its own directory.
//!
//! Depending on the collector's crate would put a second collector into this library. Linking an empty
//! library with the collector's soname records the need, whichever of the two is built first.

use std::env;
use std::io::ErrorKind;
use std::path::PathBuf;

const COLLECTOR: &str = "libtidemark.so.0";

fn main() {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let placeholder = out_dir.join(COLLECTOR);
    let mut link = cc::Build::new().get_compiler().to_command();
    link.args(["-shared", "-nostdlib", "-xc", "/dev/null", &format!("-Wl,-soname,{COLLECTOR}"), "-o"]);
    let status = link.arg(&placeholder).status().expect("the C compiler starts");
    assert!(status.success(), "the C compiler could not link {}", placeholder.display());

    // `nodelete`: blocks and signal handlers outlive any `dlclose`.
    for argument in ["-Wl,-soname,libtidemark_malloc.so,-rpath,$ORIGIN,-z,nodelete", "-Wl,--no-as-needed"] {
        println!("cargo::rustc-link-arg-cdylib={argument}");
    }
    // See `pass_through` in lib.rs.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=rust_eh_personality");
    println!("cargo::rustc-link-arg-cdylib={}", placeholder.display());
    println!("cargo::rerun-if-changed=build.rs");

    // Cargo gives the collector no file named by its soname, and the library must load where it is built.
    if let Some(profile_dir) = out_dir.ancestors().nth(3)
        && let Err(error) = std::os::unix::fs::symlink("libtidemark.so", profile_dir.join(COLLECTOR))
        && error.kind() != ErrorKind::AlreadyExists
    {
        println!("cargo::warning=cannot link {COLLECTOR} in {}: {error}", profile_dir.display());
    }
}
