//! Where the sources, the libraries and the tests' own files are.
//!
//! Cargo builds every crate type of a dependency, and leaves the files beside the test executables.
//! So the libraries cost no build of their own, and always have the tests' profile and target.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

const SHARED: &str = "libtidemark.so";
const STATIC: &str = "libtidemark.a";
const MALLOC: &str = "libtidemark_malloc.so";

/// The root of the source tree.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is two levels down")
}

/// A directory with the libraries under the names that the linker and the loader look for.
pub fn library_dir() -> &'static Path {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| {
        links("lib", &[(SHARED, SHARED), ("libtidemark.so.0", SHARED), (STATIC, STATIC), (MALLOC, MALLOC)])
    });
    &DIR
}

/// A directory for `LD_LIBRARY_PATH` in which `libgc.so.1` is our library.
pub fn libgc_dir() -> &'static Path {
    static DIR: LazyLock<PathBuf> = LazyLock::new(|| links("libgc", &[("libgc.so.1", SHARED)]));
    &DIR
}

/// `libtidemark_malloc.so`, with `libtidemark.so.0` beside it.
///
/// Cargo builds it for a test only if the test's package is the malloc package or depends on it,
/// and `rlib` is among its crate types.
pub fn malloc_library() -> PathBuf {
    let path = library_dir().join(MALLOC);
    assert!(path.exists(), "{MALLOC} is not built: the test's package must depend on the malloc package");
    path
}

/// An empty directory for one test, which `name` must tell apart from all others.
/// It stays after the test, so that a failed program can be run again by hand.
pub fn scratch(name: &str) -> PathBuf {
    let dir = own_dir().join("scratch").join(name);
    tolerate(ErrorKind::NotFound, fs::remove_dir_all(&dir), &dir);
    tolerate(ErrorKind::AlreadyExists, fs::create_dir_all(&dir), &dir);
    dir
}

fn executables_dir() -> PathBuf {
    let executable = env::current_exe().expect("the test knows its own path");
    executable.parent().expect("a file has a directory").to_owned()
}

pub(crate) fn own_dir() -> PathBuf {
    env::var_os("TESTKIT_DIR").map_or_else(|| executables_dir().with_file_name("testkit"), PathBuf::from)
}

/// Makes a directory of `(link, library)` pairs. Its name depends on where the libraries are, so a link
/// that exists is right, and tests in several processes can share it.
fn links(purpose: &str, names: &[(&str, &str)]) -> PathBuf {
    let built = env::var_os("TESTKIT_LIBRARIES").map_or_else(executables_dir, |dir| repository().join(dir));
    assert!(built.join(SHARED).exists(), "{SHARED} is not in {}", built.display());
    let mut hasher = DefaultHasher::new();
    built.hash(&mut hasher);
    let dir = own_dir().join(format!("{purpose}-{:08x}", hasher.finish() as u32));
    tolerate(ErrorKind::AlreadyExists, fs::create_dir_all(&dir), &dir);
    for (link, library) in names {
        let link = dir.join(link);
        tolerate(ErrorKind::AlreadyExists, std::os::unix::fs::symlink(built.join(library), &link), &link);
    }
    dir
}

fn tolerate(harmless: ErrorKind, result: std::io::Result<()>, path: &Path) {
    if let Err(error) = result {
        assert!(error.kind() == harmless, "{}: {error}", path.display());
    }
}
