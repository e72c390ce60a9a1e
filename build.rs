//! Compiles the one C file, which libgc's interface needs, and names the shared library.

fn main() {
    const VARIADICS: &str = "src/libgc/printf.c";
    println!("cargo::rerun-if-changed={VARIADICS}");
    #[cfg(feature = "libgc")]
    cc::Build::new().file(VARIADICS).warnings_into_errors(true).compile("tidemark_printf");

    // Cargo would pass a `link-arg-cdylib` on to the shared libraries of dependent crates, and rename them too.
    println!("cargo::rustc-link-arg=-Wl,-soname,libtidemark.so.0");
    // The signal handler and the fork handlers must outlive a `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
