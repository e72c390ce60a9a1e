//! What a program's symbols say about its heap.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol};

/// The entry points and runtime libraries of the sanitizers that replace `malloc`.
const SANITIZERS: [&str; 10] = [
    "__asan_init",
    "__hwasan_init",
    "__lsan_init",
    "__msan_init",
    "__tsan_init",
    "libasan.so",
    "libclang_rt.asan",
    "libhwasan.so",
    "liblsan.so",
    "libtsan.so",
];

/// Functions by which a program uses another allocator beside `malloc`.
const ALLOCATORS: [(&str, &str); 8] = [
    ("_rjem_malloc", "jemalloc"),
    ("je_malloc", "jemalloc"),
    ("mallocx", "jemalloc"),
    ("mi_malloc", "mimalloc"),
    ("mi_malloc_aligned", "mimalloc"),
    ("rpmalloc", "rpmalloc"),
    ("scalable_malloc", "TBB's allocator"),
    ("tc_malloc", "tcmalloc"),
];

fn with_elf<R>(path: &Path, read: impl FnOnce(&ElfFile64<Endianness>) -> Option<R>) -> Option<R> {
    let file = File::open(path.is_file().then_some(path)?).ok()?;
    // SAFETY: the file is a program that is being run, and the kernel lets nobody write to one that runs.
    let bytes = unsafe { Mmap::map(&file) }.ok()?;
    read(&ElfFile64::parse(&*bytes).ok()?)
}

/// Whether the program has Tidemark linked into it.
pub fn has_collector(path: &Path) -> bool {
    with_elf(path, |elf| Some(elf.section_by_name(".tidemark").is_some())).unwrap_or(false)
}

/// The loader that the program names.
pub fn loader(path: &Path) -> Option<PathBuf> {
    with_elf(path, |elf| {
        let mut headers = elf.elf_program_headers().iter();
        Some(OsStr::from_bytes(headers.find_map(|it| it.interpreter(elf.endian(), elf.data()).ok()?)?).into())
    })
}

/// Whether the program is built with a sanitizer that has its own `malloc`.
pub fn has_sanitizer(path: &Path) -> bool {
    let found = with_elf(path, |elf| {
        let mut names = elf.section_by_name(".dynstr")?.data().ok()?.split(|&byte| byte == 0);
        let is_sanitizers = |name: &[u8]| SANITIZERS.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        // GCC links a static runtime without exporting its entry point.
        let is_linked_in =
            || elf.symbols().any(|it| it.is_definition() && it.name_bytes().is_ok_and(is_sanitizers));
        Some(names.any(is_sanitizers) || is_linked_in())
    });
    found.unwrap_or(false)
}

/// The allocator that the program calls by name or has linked into it, and whose heap no check can see.
pub fn other_allocator(path: &Path) -> Option<&'static str> {
    with_elf(path, |elf| {
        let mut symbols =
            elf.dynamic_symbols().chain(elf.symbols()).filter(|it| it.is_global() && !it.is_weak());
        symbols.find_map(|symbol| match symbol.name().ok()? {
            // The process itself tells whether the `libgc.so` that it loaded is Boehm's or ours.
            "GC_malloc" => symbol.is_definition().then_some("libgc"),
            name => {
                ALLOCATORS.iter().find(|(function, _)| *function == name).map(|&(_, allocator)| allocator)
            }
        })
    })
}
