//! Where glibc keeps what the collector reads, and the checks that it is so.
//!
//! Most offsets come from the `_thread_db_*` symbols that glibc publishes for debuggers. The rest are found in
//! the descriptor of the thread that starts the collector.

use super::symbols::{Symbols, private_symbol};
use super::{Handle, link_map};
use crate::sys::arch::{self, TLS_BELOW_DESCRIPTOR};
use crate::sys::linux::copier::Copier;
use crate::sys::memory::peek;
use crate::sys::{WORD, print};
use core::ops::Range;
use std::sync::OnceLock;

/// How many keys' values are in one block, and how many blocks a thread can have.
pub const KEYS_IN_A_BLOCK: usize = 32;
pub const KEY_BLOCKS: usize = 32;
/// The size of a key's value with its sequence number, and of an entry in the vector of thread-locals.
pub const PAIR: usize = 2 * WORD;

/// Sizes, offsets and addresses within glibc.
pub struct Layout {
    /// The size of a thread's descriptor, `struct pthread`. The next five fields are offsets in it.
    pub descriptor_size: usize,
    pub id: usize,
    pub link: usize,
    pub key_blocks: usize,
    pub locals_vector: usize,
    /// The start and the size of the block that holds the thread's stack.
    pub stack_block: usize,
    /// The size of a thread's static thread-locals.
    static_locals_size: usize,
    /// The heads of the lists of threads on glibc's stacks and on the program's.
    pub thread_lists: [usize; 2],
    /// The offsets in a link map of its module's number, and of its place among the static thread-locals.
    pub module_id: usize,
    pub module_locals_offset: usize,
    /// The loader's state up to the lists of threads, which begins with its namespaces. Empty in a static program.
    pub loader_state: Range<usize>,
}

/// The layout, which the first call finds. It aborts rather than guess.
#[inline]
pub fn get() -> &'static Layout {
    static LAYOUT: OnceLock<Layout> = OnceLock::new();
    LAYOUT.get_or_init(|| {
        Layout::find().unwrap_or_else(|what| {
            print::fatal(format_args!(
                "this C library is not supported: {what} is missing, or not as in glibc 2.34 to 2.43"
            ))
        })
    })
}

/// What is not as assumed.
type Mismatch = &'static str;

fn require(holds: bool, what: Mismatch) -> Result<(), Mismatch> {
    if holds { Ok(()) } else { Err(what) }
}

/// A published description of a field.
#[repr(C)]
struct Field {
    bits: u32,
    count: u32,
    offset: u32,
}

impl Field {
    /// The offset of the field described at `address`, if it has this size.
    fn offset(address: usize, bytes: usize) -> Option<usize> {
        // SAFETY: every caller passes a symbol of this shape.
        let Self { bits, count, offset } = unsafe { peek(address) };
        (bits as usize * count.max(1) as usize == 8 * bytes).then_some(offset as usize)
    }
}

impl Layout {
    #[cold]
    fn find() -> Result<Self, Mismatch> {
        // A static link takes the descriptions only together with this function.
        core::hint::black_box(libc::pthread_create as *const ());
        let library = Symbols::of_module_with("_thread_db_sizeof_pthread");
        let loader = library.as_ref().and_then(|_| Symbols::of_module_with("_dl_get_tls_static_info"));
        macro_rules! size {
            ($name:literal) => {{
                let address = private_symbol!(library, $name)?;
                // SAFETY: a published size has 32 bits.
                unsafe { peek::<u32>(address) as usize }
            }};
        }
        macro_rules! field {
            ($name:literal, $bytes:expr) => {
                Field::offset(private_symbol!(library, $name)?, $bytes).ok_or($name)?
            };
        }

        let (thread_lists, loader_state) = match private_symbol!(loader, "_rtld_global") {
            Ok(state) => {
                let used = state + field!("_thread_db_rtld_global__dl_stack_used", PAIR);
                ([used, state + field!("_thread_db_rtld_global__dl_stack_user", PAIR)], state..used)
            }
            Err(_) => (
                [private_symbol!(loader, "_dl_stack_used")?, private_symbol!(loader, "_dl_stack_user")?],
                0..0,
            ),
        };
        let (mut static_locals_size, mut alignment) = (0, 0);
        let describe = private_symbol!(loader, "_dl_get_tls_static_info")?;
        // SAFETY: the function has this type, and only reads two variables.
        let describe =
            unsafe { core::mem::transmute::<usize, extern "C" fn(&mut usize, &mut usize)>(describe) };
        describe(&mut static_locals_size, &mut alignment);

        let mut layout = Self {
            descriptor_size: size!("_thread_db_sizeof_pthread"),
            id: field!("_thread_db_pthread_tid", size_of::<i32>()),
            link: field!("_thread_db_pthread_list", PAIR),
            key_blocks: field!("_thread_db_pthread_specific", KEY_BLOCKS * WORD),
            locals_vector: field!("_thread_db_pthread_dtvp", WORD),
            stack_block: 0,
            static_locals_size,
            thread_lists,
            module_id: field!("_thread_db_link_map_l_tls_modid", WORD),
            module_locals_offset: field!("_thread_db_link_map_l_tls_offset", WORD),
            loader_state,
        };
        require(layout.descriptor_size <= Copier::MOST, "the size of a thread's descriptor")?;
        require(field!("_thread_db_list_t_next", WORD) == 0, "the link between threads")?;
        require(
            size!("_thread_db_sizeof_pthread_key_data_level2") == KEYS_IN_A_BLOCK * PAIR,
            "a block of keys",
        )?;
        require(field!("_thread_db_dtv_t_pointer_val", WORD) == 0, "an entry for a module's thread-locals")?;
        // SAFETY: the symbol describes a field, whose width is that of one element.
        let entry_bits = unsafe { peek::<Field>(private_symbol!(library, "_thread_db_dtv_dtv")?).bits };
        require(entry_bits as usize == 8 * PAIR, "the vector of thread-locals")?;

        let after_argument = field!("_thread_db_pthread_start_routine", WORD) + 2 * WORD;
        layout.stack_block =
            layout.find_stack_block(after_argument).ok_or("the record of a thread's stack")?;
        layout.check_against_caller()?;
        Ok(layout)
    }

    /// The descriptor at `address` and the static thread-locals beside it.
    pub fn static_locals(&self, address: usize) -> Range<usize> {
        let end = address + self.descriptor_size;
        if TLS_BELOW_DESCRIPTOR {
            end - self.static_locals_size..end
        } else {
            address..end + self.static_locals_size
        }
    }

    /// Whether the block with this start and size has the descriptor at `address` at its top, as a stack's does.
    pub fn is_stack_block(&self, address: usize, start: usize, size: usize) -> bool {
        const MOST_PADDING: usize = 128 << 10;
        let locals = self.static_locals(address);
        let padding = start.checked_add(size).and_then(|end| end.checked_sub(address + self.descriptor_size));
        start != 0
            && start < locals.start
            && padding.is_some_and(|padding| padding < locals.len() + MOST_PADDING)
    }

    /// Finds the two words that describe the calling thread's stack, for which glibc publishes no offset. They
    /// come after all that the program can store in a descriptor, which ends at the offset `from`.
    /// The main thread's stack has no start, and its top for a size.
    fn find_stack_block(&self, from: usize) -> Option<usize> {
        let own = Handle::current().as_raw();
        (from..self.descriptor_size - WORD).step_by(WORD).find(|offset| {
            // SAFETY: both words lie in the caller's descriptor.
            let [start, size] = unsafe { peek::<[usize; 2]>(own + offset) };
            [start, size] == [0, super::main_stack_arguments()] || self.is_stack_block(own, start, size)
        })
    }

    /// Checks the offsets against what is known of the calling thread.
    fn check_against_caller(&self) -> Result<(), Mismatch> {
        let own = Handle::current().as_raw();
        // SAFETY: each offset is that of a field, and the caller's descriptor is mapped.
        let word = |offset: usize| unsafe { peek::<usize>(own + offset) };
        let locals = self.static_locals(own);
        require(
            locals.contains(&(arch::thread_word_address() as usize)),
            "the place of static thread-locals",
        )?;
        require(
            (own..own + self.descriptor_size).contains(&word(self.key_blocks)),
            "the first block of keys",
        )?;
        // Other threads would be changing the lists.
        let is_alone = super::thread_lists::is_alone_on(self.thread_lists);
        require(!is_alone || self.thread_lists.contains(&word(self.link)), "the list of threads")?;
        // SAFETY: the loader's state begins with a pointer.
        let first_map = || unsafe { peek::<usize>(self.loader_state.start) };
        let program = link_map::first_namespace().next().map_or(0, |map| core::ptr::from_ref(map) as usize);
        require(self.loader_state.is_empty() || first_map() == program, "the table of namespaces")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_offset_is_noticed() {
        let wrong_keys = Layout { key_blocks: get().locals_vector, ..Layout::find().unwrap() };
        assert_eq!(wrong_keys.check_against_caller(), Err("the first block of keys"));
        let wrong_size = Layout { static_locals_size: 0, ..Layout::find().unwrap() };
        assert_eq!(wrong_size.check_against_caller(), Err("the place of static thread-locals"));
        assert_eq!(get().find_stack_block(get().stack_block + WORD), None);
    }
}
