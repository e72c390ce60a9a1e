//! How to step from one frame to its caller's, boiled down from the module's `.eh_frame`.
//!
//! Only three registers are followed: the return address, the stack pointer and the frame pointer.
//! The caller's stack pointer is what DWARF calls the canonical frame address, or CFA.

use crate::sys::memory::range_of;
use core::ops::Range;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Reader, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow,
};

#[cfg(target_arch = "x86_64")]
const REGISTERS: [Register; 3] = [gimli::X86_64::RSP, gimli::X86_64::RBP, gimli::X86_64::RA];
#[cfg(target_arch = "aarch64")]
const REGISTERS: [Register; 3] = [gimli::AArch64::SP, gimli::AArch64::X29, gimli::AArch64::X30];
const SP: Register = REGISTERS[0];
const FP: Register = REGISTERS[1];
const RETURN_ADDRESS: Register = REGISTERS[2];

/// The CFA is `base + cfa`, where the base is the stack pointer. The return address is saved at `CFA + pc`.
/// The flags vary this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Rule {
    pub cfa: i32,
    pub pc: i32,
    pub fp: i32,
    pub flags: u32,
}

impl Rule {
    /// The base is the frame pointer.
    pub const FROM_FP: u32 = 1;
    /// The caller's frame pointer is saved at `CFA + fp`. Otherwise `fp` repeats `pc`.
    pub const SAVES_FP: u32 = 2;
    /// The CFA is stored at `base + cfa`, as in a frame that aligns the stack and in a signal's.
    pub const CFA_STORED: u32 = 4;
    /// `pc` counts from the base.
    pub const PC_AT_BASE: u32 = 8;
    /// `fp` counts from the base.
    pub const FP_AT_BASE: u32 = 16;
    /// There is no caller, or no way to find it.
    pub const LAST: u32 = 32;
    pub const UNUSUAL: u32 = Self::CFA_STORED | Self::PC_AT_BASE | Self::FP_AT_BASE | Self::LAST;

    pub const OUTERMOST: Self = Self { cfa: 0, pc: 0, fp: 0, flags: Self::LAST };
    /// The guess for code without tables, such as a JIT compiler's.
    pub const FRAME_POINTER: Self = Self { cfa: 16, pc: -8, fp: -16, flags: Self::FROM_FP | Self::SAVES_FP };

    #[inline(always)]
    pub fn has(self, flags: u32) -> bool {
        self.flags & flags != 0
    }

    #[inline(always)]
    pub fn from_words(words: [usize; 2]) -> Self {
        // SAFETY: both types are sixteen bytes of integers.
        unsafe { core::mem::transmute(words) }
    }

    pub fn to_words(self) -> [usize; 2] {
        // SAFETY: a rule has the size of two words, and no padding.
        unsafe { core::mem::transmute(self) }
    }
}

struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

type Section<'a> = EhFrame<EndianSlice<'a, NativeEndian>>;
type Entry<'a> = gimli::FrameDescriptionEntry<EndianSlice<'a, NativeEndian>>;

/// The rule at `address`, or `None` if the tables give none that can be followed.
///
/// # Safety
/// `module` must be the addresses of a loaded module, and `header` its `PT_GNU_EH_FRAME` segment.
#[inline(never)]
pub unsafe fn decode(address: usize, header: Range<usize>, module: Range<usize>) -> Option<Rule> {
    // SAFETY: the caller vouches for both ranges.
    let (entry, section, bases) = unsafe { find_entry(address, header, module) }?;
    let mut context = UnwindContext::<usize, Storage>::new_in();
    condense(entry.unwind_info_for_address(&section, &bases, &mut context, address as u64).ok()?, &section)
}

/// The code of the function that contains `address`.
///
/// # Safety
/// `module` must be the addresses of a loaded module, and `header` its `PT_GNU_EH_FRAME` segment.
pub unsafe fn function_at(
    address: usize,
    header: Range<usize>,
    module: Range<usize>,
) -> Option<Range<usize>> {
    // SAFETY: the caller vouches for both ranges.
    let (entry, ..) = unsafe { find_entry(address, header, module) }?;
    Some(entry.initial_address() as usize..entry.end_address() as usize)
}

/// # Safety
/// `module` must be the addresses of a module that stays loaded for `'a`, and `header` its `PT_GNU_EH_FRAME` segment.
unsafe fn find_entry<'a>(
    address: usize,
    header: Range<usize>,
    module: Range<usize>,
) -> Option<(Entry<'a>, Section<'a>, BaseAddresses)> {
    // SAFETY: the module is loaded. The parser reads only the records that the header's table leads to.
    let bytes =
        |range: Range<usize>| unsafe { core::slice::from_raw_parts(range.start as *const u8, range.len()) };
    let header = (!header.is_empty()).then(|| bytes(header))?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(range_of(header).start as u64);
    let header = EhFrameHdr::new(header, NativeEndian).parse(&bases, 8).ok()?;
    let start = header.eh_frame_ptr().direct().ok().filter(|&start| module.contains(&(start as usize)))?;
    let mut section = EhFrame::new(bytes(start as usize..module.end), NativeEndian);
    if cfg!(target_arch = "aarch64") {
        section.set_vendor(gimli::Vendor::AArch64);
    }
    let bases = bases.set_eh_frame(start);
    let entry =
        header.table()?.fde_for_address(&section, &bases, address as u64, Section::cie_from_offset).ok()?;
    Some((entry, section, bases))
}

fn condense(row: &UnwindTableRow<usize, Storage>, section: &Section) -> Option<Rule> {
    let (base, cfa, stored) = match row.cfa() {
        &CfaRule::RegisterAndOffset { register, offset } => (register, offset, false),
        CfaRule::Expression(expression) => register_plus_offset(expression, section)?,
    };
    let mut flags = if stored { Rule::CFA_STORED } else { 0 };
    flags |= [(SP, 0), (FP, Rule::FROM_FP)].iter().find(|choice| choice.0 == base)?.1;
    let mut place = |register, at_base| match row.register(register)? {
        RegisterRule::Offset(offset) => i32::try_from(offset).ok(),
        RegisterRule::Expression(expression) => {
            let (_, offset, _) =
                register_plus_offset(&expression, section).filter(|it| it.0 == base && !it.2)?;
            flags |= at_base;
            i32::try_from(offset).ok()
        }
        _ => None,
    };
    let (pc, fp) = (place(RETURN_ADDRESS, Rule::PC_AT_BASE)?, place(FP, Rule::FP_AT_BASE));
    flags |= if fp.is_some() { Rule::SAVES_FP } else { 0 };
    Some(Rule { cfa: cfa.try_into().ok()?, pc, fp: fp.unwrap_or(pc), flags })
}

/// Reads the one kind of expression that compilers and glibc emit at calls: a register, an offset,
/// and whether to load from their sum.
fn register_plus_offset(
    expression: &UnwindExpression<usize>,
    section: &Section,
) -> Option<(Register, i64, bool)> {
    let mut code = expression.get(section).ok()?.0;
    let register = code.read_u8().ok()?.checked_sub(gimli::DW_OP_breg0.0).filter(|&number| number < 32)?;
    let offset = code.read_sleb128().ok()?;
    let loads = code.slice() == [gimli::DW_OP_deref.0];
    (loads || code.is_empty()).then_some((Register(register.into()), offset, loads))
}
