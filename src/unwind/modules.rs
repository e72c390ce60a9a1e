//! Every program and library that was ever seen loaded, so that a report can name one that has gone.

use crate::array::Array;
use crate::sys::linux::procfs;
use crate::sys::memory::OutOfMemory;
use crate::sys::modules;
use crate::sys::print::Text;
use core::ffi::CStr;
use core::ops::Range;

/// A place in the code, or in static data, that means the same wherever its module is loaded.
/// It is never zero.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Site(pub usize);

impl Site {
    const ADDRESS_BITS: u32 = 44;
    const NO_MODULE: usize = 1 << 63;

    pub fn outside_modules(address: usize) -> Self {
        Self(Self::NO_MODULE | address)
    }

    /// The module's index and the address in its file, or no index and the address in memory.
    pub fn parts(self) -> (Option<usize>, usize) {
        match self.0 & Self::NO_MODULE {
            0 => (Some((self.0 >> Self::ADDRESS_BITS) - 1), self.0 & ((1 << Self::ADDRESS_BITS) - 1)),
            _ => (None, self.0 & !Self::NO_MODULE),
        }
    }
}

/// A file. Loading it again, anywhere, makes no second one.
#[derive(Clone, Copy)]
struct Identity {
    /// Where its path starts in [`Modules::text`]. A zero byte and the build ID follow.
    start: usize,
    path_len: usize,
    end: usize,
}

/// A module that is loaded now.
#[derive(Clone, Copy)]
pub struct Loaded {
    pub index: usize,
    bias: usize,
    bounds: [usize; 2],
    unwind_header: [usize; 2],
    /// The address of the loader's copy of its name, which `dlclose` frees.
    name: usize,
}

impl Loaded {
    pub fn range(&self) -> Range<usize> {
        self.bounds[0]..self.bounds[1]
    }

    pub fn unwind_header(&self) -> Range<usize> {
        self.unwind_header[0]..self.unwind_header[1]
    }

    pub fn site(&self, address: usize) -> Site {
        match address.wrapping_sub(self.bias) {
            offset if offset >> Site::ADDRESS_BITS == 0 => {
                Site((self.index + 1) << Site::ADDRESS_BITS | offset)
            }
            _ => Site::outside_modules(address),
        }
    }
}

pub struct Modules {
    identities: Array<Identity>,
    text: Array<u8>,
    loaded: Array<Loaded>,
}

impl Modules {
    pub const fn new() -> Self {
        Self { identities: Array::new(), text: Array::new(), loaded: Array::new() }
    }

    /// How many modules have an index.
    pub fn len(&self) -> usize {
        self.identities.len()
    }

    pub fn containing(&self, address: usize) -> Option<Loaded> {
        self.loaded.iter().find(|module| module.range().contains(&address)).copied()
    }

    pub fn path(&self, index: usize) -> &CStr {
        CStr::from_bytes_until_nul(&self.text[self.identities[index].start..]).unwrap_or_default()
    }

    /// The path of every module that has been loaded.
    pub fn paths(&self) -> impl Iterator<Item = &CStr> {
        (0..self.identities.len()).map(|index| self.path(index))
    }

    pub fn build_id(&self, index: usize) -> &[u8] {
        let identity = self.identities[index];
        &self.text[identity.start + identity.path_len + 1..identity.end]
    }

    /// The path of the program, which the loader lists first.
    pub fn program(&self) -> &CStr {
        if self.identities.is_empty() { c"" } else { self.path(0) }
    }

    /// The path of the loaded module that holds `address`.
    pub fn path_at(&self, address: usize) -> Option<&CStr> {
        self.containing(address).map(|module| self.path(module.index))
    }

    /// Notes a module that the loader lists, unless it is known.
    pub fn add(&mut self, module: &modules::Module) -> Result<(), OutOfMemory> {
        let bounds = module.segments(libc::PT_LOAD).map(|(_, range)| [range.start, range.end]);
        let Some(bounds) = bounds.reduce(|all, one| [all[0].min(one[0]), all[1].max(one[1])]) else {
            return Ok(());
        };
        if self.containing(bounds[0]).is_some() {
            return Ok(());
        }
        let header = module.segments(libc::PT_GNU_EH_FRAME).next().map_or(0..0, |(_, range)| range);
        let (index, name) = (self.identify(module, bounds[0])?, module.name.as_ptr() as usize);
        self.loaded.push(Loaded {
            index,
            bias: module.bias,
            bounds,
            unwind_header: [header.start, header.end],
            name,
        })
    }

    /// Takes the module whose name is at `block` for unloaded, and returns the addresses that it had.
    pub fn remove_named(&mut self, block: usize) -> Option<Range<usize>> {
        let range = self.loaded.iter().find(|module| module.name == block)?.range();
        self.loaded.retain(|module| module.name != block);
        Some(range)
    }

    pub fn remove_all(&mut self) {
        self.loaded.clear();
    }

    fn identify(&mut self, module: &modules::Module, address: usize) -> Result<usize, OutOfMemory> {
        let start = self.text.len();
        append_path(&mut self.text, module.name, address)?;
        let path_len = self.text.len() - start;
        self.text.push(0)?;
        self.text.extend_from_slice(build_id(module).unwrap_or_default())?;
        let same = |known: &Identity| self.text[known.start..known.end] == self.text[start..];
        if let Some(index) = self.identities.iter().position(same) {
            self.text.truncate(start);
            return Ok(index);
        }
        self.identities.push(Identity { start, path_len, end: self.text.len() })?;
        Ok(self.identities.len() - 1)
    }
}

/// The loader has no name for the program, and a relative one may date from another working directory.
fn append_path(text: &mut Array<u8>, name: &CStr, address: usize) -> Result<(), OutOfMemory> {
    // A report that the user asked for is of no use without the paths.
    let _demand = crate::sys::sandbox::Demand::begin();
    let by_mapping = |text: &mut _| {
        let Range { start, end } = procfs::mapping_containing(address)?;
        append_link(
            text,
            Text::<64>::format(format_args!("/proc/self/map_files/{start:x}-{end:x}")).as_c_str(),
        )
    };
    let found = match name.to_bytes().first() {
        Some(b'/') => None,
        Some(_) => by_mapping(text),
        // A program that was started as `ld.so PROGRAM` is not what `exe` leads to.
        // SAFETY: the call only reads the auxiliary vector.
        None if unsafe { libc::getauxval(libc::AT_BASE) } == 0 => by_mapping(text),
        // The first is gone once the main thread has exited, and emulators know only that one.
        None => append_link(text, c"/proc/self/exe").or_else(|| append_link(text, c"/proc/thread-self/exe")),
    };
    found.map_or_else(|| text.extend_from_slice(name.to_bytes()), Ok)
}

/// Appends what a symbolic link holds.
pub fn append_link(text: &mut Array<u8>, link: &CStr) -> Option<()> {
    const LONGEST: usize = libc::PATH_MAX as usize;
    text.reserve(LONGEST).ok()?;
    let end = text.end();
    // SAFETY: the array has this much room, and the call fills as much as it says.
    unsafe {
        let len =
            usize::try_from(libc::readlinkat(libc::AT_FDCWD, link.as_ptr(), end.cast(), LONGEST)).ok()?;
        text.set_end(end.add(len));
    }
    Some(())
}

fn build_id<'a>(module: &'a modules::Module) -> Option<&'a [u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    module.segments(libc::PT_NOTE).find_map(|(_, range)| {
        // SAFETY: notes lie in a loaded segment.
        let mut notes = unsafe { core::slice::from_raw_parts(range.start as *const u8, range.len()) };
        loop {
            // A note is two lengths and a type, then a name and contents that are padded to four bytes.
            let field = |at| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
            let (start, len) = (12 + field(0)?.next_multiple_of(4), field(4)?);
            if field(8)? == NT_GNU_BUILD_ID && notes.get(12..start)? == b"GNU\0" {
                return notes.get(start..start + len);
            }
            notes = notes.get(start + len.next_multiple_of(4)..)?;
        }
    })
}
