//! Makes the C library's own symbol table name this library's functions.
//!
//! Preloading wins only in the global scope. A library opened with `RTLD_DEEPBIND` looks in its own dependencies
//! first, and `dlsym` on a handle looks nowhere else, so both would find glibc's `free` and give it our blocks.
//! Both begin with `dlopen`. Before the first one, each function that this library replaces gets our address in
//! glibc's table. All other symbols bind as the program asked.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

use crate::next::Next;
use crate::{collector, errno, set_errno};

/// Exports a function that calls `$before` with its own arguments, and then jumps to the address that is returned.
/// The loader takes search paths from the return address, which must therefore remain the program's.
macro_rules! export_with_preamble {
    ($name:ident, $before:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name() {
            core::arch::naked_asm!(
                #[cfg(target_arch = "x86_64")]
                ".cfi_startproc; push rdi; push rsi; push rdx; .cfi_adjust_cfa_offset 24; call {before}
                 pop rdx; pop rsi; pop rdi; .cfi_adjust_cfa_offset -24; jmp rax; .cfi_endproc",
                #[cfg(target_arch = "aarch64")]
                ".cfi_startproc; stp x0, x1, [sp, -32]!; stp x2, x30, [sp, 16]
                 .cfi_adjust_cfa_offset 32; .cfi_offset x30, -8; bl {before}; mov x16, x0
                 ldp x2, x30, [sp, 16]; ldp x0, x1, [sp], 32
                 .cfi_adjust_cfa_offset -32; .cfi_restore x30; br x16; .cfi_endproc",
                before = sym $before,
            )
        }
    };
}

export_with_preamble!(dlopen, before_dlopen);
export_with_preamble!(dlmopen, before_dlmopen);

static DLOPEN: Next = Next::new("dlopen\0");
static DLMOPEN: Next = Next::new("dlmopen\0");

extern "C-unwind" fn before_dlopen(_path: *const c_char, flags: c_int) -> *mut c_void {
    prepare(flags);
    DLOPEN.address()
}

extern "C-unwind" fn before_dlmopen(
    _namespace: libc::Lmid_t,
    _path: *const c_char,
    flags: c_int,
) -> *mut c_void {
    prepare(flags);
    DLMOPEN.address()
}

fn prepare(flags: c_int) {
    let errno_before = errno();
    if rebind_once().is_none() {
        const WARNING: &str = "tidemark: cannot write to the C library's symbol table, \
                               so a library opened with RTLD_DEEPBIND will not share the heap\n";
        // SAFETY: the text is readable.
        unsafe { libc::write(libc::STDERR_FILENO, WARNING.as_ptr().cast(), WARNING.len()) };
    }
    if flags & libc::RTLD_DEEPBIND != 0 {
        // The library will get the C++ runtime's own operators, which call `malloc` and `free`.
        collector::tidemark_allow_mismatched_frees();
    }
    set_errno(errno_before);
}

/// Every thread that finds the work unfinished does all of it, which is harmless. None may wait for another: that
/// one needs the loader's lock, which a caller in a constructor holds, and a forked child lacks it altogether.
fn rebind_once() -> Option<()> {
    /// The number of threads at work, plus `DONE` once one has finished.
    static WRITERS: AtomicUsize = AtomicUsize::new(0);
    const DONE: usize = 1 << (usize::BITS - 1);
    if WRITERS
        .fetch_update(AcqRel, Acquire, |count| if count < DONE { Some(count + 1) } else { None })
        .is_err()
    {
        return Some(());
    }
    // Afterwards a search would find only our own definitions.
    crate::next::find_all();
    DLOPEN.address();
    DLMOPEN.address();
    let glibc = rebind();
    WRITERS.fetch_or(DONE, AcqRel);
    let is_last = WRITERS.fetch_sub(1, AcqRel) == DONE + 1;
    let glibc = glibc?;
    if is_last { glibc.protect_symbols(0) } else { Some(()) }
}

/// Returns the C library, whose symbol table it leaves writable.
fn rebind() -> Option<Library> {
    let ours = Library::containing(rebind as *const c_void)?;
    let glibc = Library::containing(Next::new("gnu_get_libc_version\0").address())?;
    glibc.protect_symbols(libc::PROT_WRITE)?;
    for replacement in ours.symbols() {
        // SAFETY: the entry is in our table, which is mapped for good.
        let (name, address) = unsafe { (ours.name(replacement), ours.address(replacement)) };
        let mut namesakes = glibc.symbols_named(name).peekable();
        // A search that fails would allocate a message.
        if namesakes.peek().is_none() {
            continue;
        }
        // A definition in a third library goes on to glibc's, and must not come back here instead.
        // SAFETY: the name is a C string.
        let next = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) } as usize;
        for symbol in namesakes {
            // SAFETY: the entry is in glibc's table, which is writable now. The loader reads the word whole, and
            // adds it to the library's bias without checking the sum.
            unsafe {
                if glibc.address(symbol) == next {
                    (&raw mut (*symbol).st_value).write_volatile(address.wrapping_sub(glibc.bias) as u64);
                }
            }
        }
    }
    Some(glibc)
}

/// A shared library that is never unloaded, and whose ELF header is at its bias.
struct Library {
    bias: usize,
    table: *mut Elf64_Sym,
    names: *const c_char,
    /// The buckets of the GNU hash table. Each holds the index of the first symbol in its chain, or zero.
    buckets: &'static [u32],
    first_defined: usize,
}

impl Library {
    fn containing(address: *const c_void) -> Option<Self> {
        const DT_STRTAB: usize = 5;
        const DT_SYMTAB: usize = 6;
        const DT_GNU_HASH: usize = 0x6fff_fef5;
        // SAFETY: zeros are a valid `Dl_info`, and it is writable.
        let bias = unsafe {
            let mut info: libc::Dl_info = core::mem::zeroed();
            if libc::dladdr(address, &mut info) == 0 {
                return None;
            }
            info.dli_fbase as usize
        };
        let dynamic = headers(bias).iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let (start, count) =
            (bias + dynamic.p_vaddr as usize, dynamic.p_memsz as usize / size_of::<[usize; 2]>());
        // SAFETY: the dynamic section is mapped, and holds pairs of a tag and a value.
        let entries = unsafe { core::slice::from_raw_parts(start as *const [usize; 2], count) };
        let pointer = |tag| {
            let value = entries.iter().find(|entry| entry[0] == tag)?[1];
            // The loader relocates the section only where that is writable.
            Some(if value < bias { bias + value } else { value })
        };
        let hashes = pointer(DT_GNU_HASH)? as *const u32;
        // SAFETY: the hash table begins with four words, a Bloom filter of double words, and the buckets.
        let (buckets, first_defined) = unsafe {
            let [count, first_defined, filter_len, _] = hashes.cast::<[u32; 4]>().read().map(|n| n as usize);
            (core::slice::from_raw_parts(hashes.add(4 + 2 * filter_len), count), first_defined)
        };
        Some(Self {
            bias,
            table: pointer(DT_SYMTAB)? as _,
            names: pointer(DT_STRTAB)? as _,
            buckets,
            first_defined,
        })
    }

    /// The indexes of the symbols in the chain that begins with symbol `start`.
    fn chain(&self, start: u32) -> Range<usize> {
        if start == 0 {
            return 0..0;
        }
        let mut last = start as usize;
        // SAFETY: the buckets are followed by a word for each defined symbol, whose low bit ends a chain.
        while unsafe { self.buckets.as_ptr_range().end.add(last - self.first_defined).read() } & 1 == 0 {
            last += 1;
        }
        start as usize..last + 1
    }

    /// The entries of the symbols that the library defines.
    fn symbols(&self) -> impl Iterator<Item = *mut Elf64_Sym> {
        let last_chain = self.chain(self.buckets.iter().copied().fold(0, u32::max));
        (self.first_defined..last_chain.end).map(|index| self.table.wrapping_add(index))
    }

    /// The entries of every version of one symbol.
    fn symbols_named(&self, name: &CStr) -> impl Iterator<Item = *mut Elf64_Sym> {
        let hash = name
            .to_bytes()
            .iter()
            .fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        let bucket =
            (hash as usize).checked_rem(self.buckets.len()).and_then(|index| self.buckets.get(index));
        let chain = self.chain(bucket.copied().unwrap_or(0)).map(|index| self.table.wrapping_add(index));
        // SAFETY: the entries of a chain are among the library's symbols.
        chain.filter(move |&symbol| unsafe { self.name(symbol) } == name)
    }

    /// # Safety
    /// `symbol` must come from this library's [`Library::symbols`].
    unsafe fn name(&self, symbol: *const Elf64_Sym) -> &CStr {
        // SAFETY: the entry is readable, and holds the offset of a C string.
        unsafe { CStr::from_ptr(self.names.add((*symbol).st_name as usize)) }
    }

    /// # Safety
    /// `symbol` must come from this library's [`Library::symbols`].
    unsafe fn address(&self, symbol: *const Elf64_Sym) -> usize {
        // SAFETY: the entry is readable.
        self.bias.wrapping_add(unsafe { (*symbol).st_value } as usize)
    }

    /// Gives the segment with the symbol table its own protection, and the `extra` one.
    fn protect_symbols(&self, extra: c_int) -> Option<()> {
        let offset = (self.table as usize - self.bias) as u64;
        let segment = headers(self.bias).iter().find(|header| {
            header.p_type == libc::PT_LOAD && offset.wrapping_sub(header.p_vaddr) < header.p_memsz
        })?;
        let mut protection = libc::PROT_READ | extra;
        for (flag, right) in [(libc::PF_W, libc::PROT_WRITE), (libc::PF_X, libc::PROT_EXEC)] {
            if segment.p_flags & flag != 0 {
                protection |= right;
            }
        }
        let start = self.table as usize & crate::allocate::page_size().wrapping_neg();
        let end = self.symbols().last()?.wrapping_add(1) as usize;
        // SAFETY: the pages keep every right that the loader gave them.
        let result = unsafe { crate::next::mprotect(start as *mut c_void, end - start, protection) };
        if result == 0 { Some(()) } else { None }
    }
}

/// The program headers of the library whose ELF header is at `bias`.
fn headers(bias: usize) -> &'static [Elf64_Phdr] {
    // SAFETY: a library's first segment maps its ELF header and its program headers.
    unsafe {
        let header = &*(bias as *const Elf64_Ehdr);
        core::slice::from_raw_parts((bias + header.e_phoff as usize) as *const _, header.e_phnum.into())
    }
}
