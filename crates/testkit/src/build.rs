//! Compiles C and C++ for the target, with warnings as errors.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Run, library_dir, malloc_library, repository};

/// Which of our libraries a program links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    /// Neither: an unmodified program.
    Nothing,
    /// `libtidemark.so`.
    Shared,
    /// `libtidemark.a`.
    Static,
    /// `libtidemark_malloc.so`, and the `libtidemark.so` that it needs.
    Malloc,
}

/// The tests count on `makecontext`, and on threads with as much stack as glibc gives them.
const MUSL_FLAGS: &[&str] = &["-lucontext", "-Wl,-z,stack-size=8388608"];

/// The compiler that builds C programs, if they are for musl. `.ci/musl` makes it.
pub fn musl_compiler() -> Option<OsString> {
    std::env::var_os("TESTKIT_MUSL_CC")
}

/// One source file on its way to a program or a shared library.
///
/// A `.cpp` file is C++. The flags start as `-O2 -g -Wall -Wextra -Werror -pthread`, and `include/` and
/// `include/compat/` are searched for headers.
#[derive(Clone, Debug)]
pub struct Build {
    source: PathBuf,
    flags: Vec<OsString>,
    link: Link,
}

impl Build {
    /// Starts a build that links none of our libraries.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), flags: Vec::new(), link: Link::Nothing }
    }

    /// Adds flags. They come after the source and the defaults, so `-O0` and `-lm` both work.
    pub fn flags(mut self, flags: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Chooses the library to link. The result finds it without `LD_LIBRARY_PATH`.
    pub fn link(mut self, link: Link) -> Self {
        self.link = link;
        self
    }

    /// Builds `dir/NAME` from `NAME.c`, and returns that path.
    pub fn program(&self, dir: &Path) -> PathBuf {
        self.compile(&[], dir.join(self.stem()))
    }

    /// Builds `dir/NAME.so` from `NAME.c`, and returns that path.
    pub fn shared_library(&self, dir: &Path) -> PathBuf {
        self.compile(&["-fPIC", "-shared"], dir.join(self.stem()).with_added_extension("so"))
    }

    fn stem(&self) -> &Path {
        Path::new(self.source.file_stem().expect("a source file has a name"))
    }

    fn compile(&self, mode: &[&str], output: PathBuf) -> PathBuf {
        let cpp = self.source.extension().is_some_and(|extension| extension == "cpp");
        let include = repository().join("include");
        let native = if cpp { env!("TESTKIT_CXX") } else { env!("TESTKIT_CC") };
        Run::host(musl_compiler().unwrap_or(native.into()))
            .args(["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"])
            .args(mode)
            .args([Path::new("-I"), &include, Path::new("-I"), &include.join("compat")])
            .args([&self.source, Path::new("-o"), &output])
            .args(&self.flags)
            .args(self.libraries())
            .args(["-ldl", "-lm"])
            .args(if musl_compiler().is_some() { MUSL_FLAGS } else { &[] })
            .timeout(Duration::from_secs(300))
            .succeed();
        output
    }

    fn libraries(&self) -> Vec<OsString> {
        let shared = |names: &[&str]| {
            let dir = library_dir().to_str().expect("the build directory's name is UTF-8");
            let search = ["-L", dir, "-Xlinker", "-rpath", "-Xlinker", dir, "-Wl,--no-as-needed"];
            search.iter().chain(names).map(Into::into).collect()
        };
        match self.link {
            Link::Nothing => Vec::new(),
            Link::Shared => shared(&["-ltidemark"]),
            // Copying the archive's debugging information would take most of a test's time.
            Link::Static => vec![library_dir().join("libtidemark.a").into(), "-Wl,--strip-debug".into()],
            Link::Malloc => {
                malloc_library();
                shared(&["-ltidemark_malloc", "-ltidemark"])
            }
        }
    }
}
