//! Compiles the one C file, which libgc's interface needs, and names and lays out the shared library.

fn main() {
    const VARIADICS: &str = "src/libgc/printf.c";
    println!("cargo::rerun-if-changed={VARIADICS}");
    #[cfg(feature = "libgc")]
    {
        cc::Build::new().file(VARIADICS).warnings_into_errors(true).compile("tidemark_printf");
        start_up::group();
    }

    // Cargo would pass a `link-arg-cdylib` on to the shared libraries of dependent crates, and rename them too.
    println!("cargo::rustc-link-arg=-Wl,-soname,libtidemark.so.0");
    // The signal handler and the fork handlers must outlive a `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}

/// Keeping together the code that every process runs.
///
/// A page fault in a library maps the 64 KiB around it. Scattered over the library, the 50 KiB that it takes to start,
/// allocate and fork would make most of the rest resident, at a fault for each 64 KiB.
#[cfg(feature = "libgc")]
mod start_up {
    use std::env::var;
    use std::fmt::Write;
    use std::fs;
    use std::process::{Command, Stdio};

    /// Parts of the paths of Rust functions. One that matches nothing does no harm.
    const PATHS: &[&str] = &[
        "once::Once",
        "once_lock",
        "FnOnce::call_once",
        "ARGV_INIT_ARRAY",
        "at_load",
        "start_if_asked",
        "tidemark::settings",
        "tidemark::array::grow",
        "tidemark::lock",
        "tidemark::sys::sandbox",
        "tidemark::sys::c_library::layout",
        "tidemark::sys::c_library::symbols",
        "tidemark::heap::claim",
        "tidemark::heap::file_spans",
        "tidemark::heap::page",
        "tidemark::heap::pages",
        "tidemark::heap::release",
        "tidemark::heap::rings",
        "tidemark::heap::space",
        "tidemark::threads::Registry::join",
        "tidemark::threads::Registry::keep_only_current",
        "tidemark::threads::cache",
        "tidemark::threads::large_cache",
        "tidemark::threads::lending",
        "tidemark::collect::entry::join",
        "tidemark::collect::decay",
        "tidemark::collect::fork",
        "tidemark::collect::writes::Writes::confirm",
        "tidemark::collect::trigger",
        "tidemark::alloc",
        "tidemark::libgc::allocation",
        "tidemark::libgc::start",
        "tidemark::libgc::statistics",
        "tidemark::libgc::suspension",
        "tidemark::libgc::tags",
        "may_collect",
        "tidemark::malloc::start",
        "tidemark::malloc::slots",
        "tidemark::abi::malloc::mode",
        "tidemark::abi::malloc::allocate::unchecked",
        "tidemark::leak::triggers::at_exit",
    ];
    /// Patterns for exported functions.
    const EXPORTS: &[&str] = &[
        "GC_init",
        "GC_malloc*",
        "gc_init",
        "gc_malloc*",
        "tidemark_malloc",
        "tidemark_free",
        "tidemark_is_offloading",
        "tidemark_report_exit",
        "tidemark_start",
    ];

    /// Has the linker put that code first, if it understands the request. GNU ld and LLD do.
    pub fn group() {
        let out_dir = var("OUT_DIR").expect("Cargo sets OUT_DIR");
        let path = format!("{out_dir}/start_up.ld");
        fs::write(&path, linker_script()).expect("OUT_DIR is writable");
        let argument = format!("-T{path}");
        if links_with(&argument, &out_dir) {
            println!("cargo::rustc-link-arg={argument}");
        }
    }

    /// Each function has a section that is named after its symbol, in which a name follows its length.
    fn linker_script() -> String {
        let mut patterns = String::new();
        for path in PATHS {
            patterns.push_str(" .text.*");
            for name in path.split("::") {
                write!(patterns, "{}{name}*", name.len()).expect("a string takes any text");
            }
        }
        for export in EXPORTS {
            write!(patterns, " .text*.{export}").expect("a string takes any text");
        }
        format!("SECTIONS {{ .text.start_up : {{ *({patterns} ) }} }} INSERT BEFORE .text;\n")
    }

    /// Whether an empty library can be linked with this argument, in the way that Cargo will link ours.
    fn links_with(argument: &str, out_dir: &str) -> bool {
        let setting = |name| var(name).unwrap_or_default();
        let mut rustc = Command::new(setting("RUSTC"));
        rustc.args(["-", "--crate-type=cdylib", "--out-dir", out_dir, "--target", &setting("TARGET")]);
        rustc.args(setting("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
        rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
        rustc.arg(format!("-Clink-arg={argument}")).stdin(Stdio::null());
        rustc.output().is_ok_and(|output| output.status.success())
    }
}
