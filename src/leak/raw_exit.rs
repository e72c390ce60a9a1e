//! The final check for a program that ends by a system call instruction of its own, as Go's runtime does.
//!
//! No function of the C library sees such an ending, and a seccomp filter or `ptrace` would change what the
//! program and its children may do. So the program's code is searched for the load of the call's number, followed
//! by nothing but moves and then the `syscall` instruction. The load becomes a jump to a thunk that makes the
//! check. An ending that is not recognised is still named as unchecked by the command line.

use super::elf::Elf;
use crate::sys::{self, memory};
use core::ffi::c_void;

const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// How far before the `syscall` the load may start.
const LOOK_BACK: usize = 32;
/// The room for each thunk, and the length of a jump to it.
const THUNK: usize = 48;
const JUMP: usize = 5;
/// The part of the stack below its pointer that the program may be using.
const RED_ZONE: usize = 128;
const WRITABLE_CODE: i32 = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;

/// An instruction that puts the number of `exit` or `exit_group` into `rax`.
#[derive(Debug, PartialEq)]
struct Load {
    offset: usize,
    len: usize,
    number: u8,
}

/// Redirects the raw exits of the program, which is `file` loaded at `bias`. Where code may not be written, as
/// under systemd's `MemoryDenyWriteExecute`, it changes nothing.
pub fn intercept(file: &Elf, bias: usize) {
    const PAGES_KEPT: usize = 2 << 20;
    let mut thunks = None;
    let readable_code = libc::PF_R | libc::PF_X;
    for segment in file.segments().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags == readable_code) {
        let in_file = file.bytes().get(segment.p_offset as usize..).unwrap_or_default();
        let Some(code) = in_file.get(..segment.p_filesz as usize) else { continue };
        let start = bias + segment.p_vaddr as usize;
        for from in (0..code.len()).step_by(PAGES_KEPT) {
            let piece = &code[from..code.len().min(from + PAGES_KEPT + 1)];
            for load in
                memchr::memmem::find_iter(piece, &SYSCALL).filter_map(|at| load_before(code, from + at))
            {
                if let Some(thunks) = thunks.get_or_insert_with(|| Thunks::near(start)) {
                    // SAFETY: the program has the file's code at this address, and has not begun to run.
                    unsafe {
                        thunks.redirect(start + load.offset, &code[load.offset..][..load.len], load.number)
                    };
                }
            }
            if code.len() > PAGES_KEPT {
                file.release_pages();
            }
        }
    }
}

/// The load that leads straight to the `syscall` at `end`.
fn load_before(code: &[u8], end: usize) -> Option<Load> {
    (end.saturating_sub(LOOK_BACK)..end).rev().find_map(|offset| {
        // After the prefix 0x41, the first form would load `r8`.
        let (len, number) = match code[offset..end] {
            [0xb8, number, 0, 0, 0, ..] if code[..offset].last() != Some(&0x41) => (5, number),
            [0x48, 0xc7, 0xc0, number, 0, 0, 0, ..] => (7, number),
            _ => return None,
        };
        let mut rest = &code[offset + len..end];
        while !rest.is_empty() {
            rest = after_move(rest)?;
        }
        [libc::SYS_exit, libc::SYS_exit_group].contains(&number.into()).then_some(Load {
            offset,
            len,
            number,
        })
    })
}

/// The code after the first instruction, if that only sets a register other than `rax`.
fn after_move(code: &[u8]) -> Option<&[u8]> {
    let code = if matches!(code, [0x40..=0x4f, ..]) { &code[1..] } else { code };
    let len = match *code {
        // `mov` of a constant.
        [0xb9..=0xbf, ..] => 5,
        [0xc7, 0xc1..=0xc7, ..] => 6,
        // `xor` or `mov` between registers.
        [0x31 | 0x89, operands @ 0xc0..=0xff, ..] if operands & 7 != 0 => 2,
        // `xor`, `movsxd` or `mov` from a register, or from near `rbp` or `rsp`.
        [0x33 | 0x63 | 0x8b, operands, ..] if operands & 0x38 != 0 => match (operands >> 6, operands & 7) {
            (3, _) => 2,
            (1, 5) => 3,
            (1, 4) => 4,
            _ => return None,
        },
        _ => return None,
    };
    code.get(len..)
}

/// A page of thunks, within reach of a jump from the program's code.
struct Thunks {
    next: usize,
    page: usize,
}

impl Thunks {
    fn near(code: usize) -> Option<Self> {
        const STEP: usize = 1 << 20;
        // The program's break grows above it, so the room is sought below.
        (1..64).find_map(|steps| {
            let page = (code & !(STEP - 1)).checked_sub(steps * STEP).filter(|&page| page > 0)?;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
            // SAFETY: the flags let the new mapping replace none.
            let mapped =
                unsafe { libc::mmap(page as *mut _, memory::system_page(), WRITABLE_CODE, flags, -1, 0) };
            (mapped as usize == page).then_some(Self { next: page, page })
        })
    }

    /// Turns the `load` at `site` into a jump to a new thunk, which does the load, checks, and jumps back.
    ///
    /// # Safety
    /// `site` must be in the program's code, which no thread may be running.
    unsafe fn redirect(&mut self, site: usize, load: &[u8], number: u8) {
        let jump = |from: usize, to: usize| {
            let [a, b, c, d] = i32::try_from(to.wrapping_sub(from + JUMP) as isize).ok()?.to_le_bytes();
            Some([0xe9, a, b, c, d])
        };
        let (thunk, page) = (self.next, memory::system_page());
        let call: [u8; 24] = [
            0xb8, number, 0, 0, 0, // mov eax, number
            0x48, 0x8d, 0x64, 0x24, 0x80, // lea rsp, [rsp - RED_ZONE]
            0xff, 0x15, 13, 0, 0, 0, // call [the address after the jump back]
            0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0, // lea rsp, [rsp + RED_ZONE]
        ];
        let Some((there, back)) = jump(site, thunk).zip(jump(thunk + call.len(), site + load.len())) else {
            return;
        };
        let pages = site / page * page..(site + JUMP).next_multiple_of(page);
        // SAFETY: the thunk's page is ours. The program's code is mapped, and is changed only if it is as in the file.
        unsafe {
            if thunk + THUNK > self.page + page
                || core::slice::from_raw_parts(site as *const u8, load.len()) != load
                || !memory::protect(pages.clone(), WRITABLE_CODE)
            {
                return;
            }
            let target = (before_exit as *const () as usize).to_le_bytes();
            for (at, &byte) in (thunk..).zip(call.iter().chain(&back).chain(&target)) {
                (at as *mut u8).write(byte);
            }
            (site as *mut [u8; JUMP]).write(there);
            memory::protect(pages, libc::PROT_READ | libc::PROT_EXEC);
        }
        self.next += THUNK;
    }
}

impl Drop for Thunks {
    fn drop(&mut self) {
        let page = self.page..self.page + memory::system_page();
        // SAFETY: the page is ours, and is only run from now on.
        unsafe { memory::protect(page, libc::PROT_READ | libc::PROT_EXEC) };
    }
}

/// Calls [`check`], and keeps every general register. Any stack but the main thread's may be as small as a
/// goroutine's, so the check then gets a new one.
#[unsafe(naked)]
extern "C" fn before_exit() {
    const NEW_STACK: usize = 1 << 20;
    const NEAR_MAIN_STACKS_TOP: usize = 4 << 20;
    unsafe extern "C" {
        static __libc_stack_end: *const c_void;
    }
    core::arch::naked_asm!(
        ".cfi_startproc; .cfi_def_cfa_offset {red_zone} + 8; .cfi_offset rip, -{red_zone} - 8",
        "push rbx; mov rbx, rsp; .cfi_def_cfa rbx, {red_zone} + 16; .cfi_offset rbx, -{red_zone} - 16",
        "push rax; push rcx; push rdx; push rsi; push rdi; push r8; push r9; push r10; push r11",
        "lea rsi, [rbx + {red_zone} + 16]",
        "cmp eax, {exit_group}; jne 2f",
        "mov rax, [rip + {stack_end}@GOTPCREL]; mov rax, [rax]; sub rax, rsp; cmp rax, {near}; jb 2f",
        "mov eax, {mmap}; xor edi, edi; mov esi, {size}; mov edx, {protection}; mov r10d, {flags}",
        "mov r8, -1; xor r9d, r9d; syscall; test rax, rax; js 3f",
        "lea rsp, [rax + {size} - 16]; mov rsi, rsp",
        "2: and rsp, -16; mov edi, [rbx - 8]; call {check}",
        "3: lea rsp, [rbx - 72]",
        "pop r11; pop r10; pop r9; pop r8; pop rdi; pop rsi; pop rdx; pop rcx; pop rax; pop rbx",
        "ret; .cfi_endproc",
        red_zone = const RED_ZONE,
        exit_group = const libc::SYS_exit_group,
        stack_end = sym __libc_stack_end,
        near = const NEAR_MAIN_STACKS_TOP,
        mmap = const libc::SYS_mmap,
        size = const NEW_STACK,
        protection = const libc::PROT_READ | libc::PROT_WRITE,
        flags = const libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        check = sym check,
    )
}

extern "C" fn check(number: i32, caller_sp: usize) {
    // The C library does not count threads from a raw `clone`, so the end of one says nothing about the process.
    let is_last_thread = || sys::threads::is_single_threaded() && sys::thread_id() == sys::process_id();
    if has_thread_locals() && (i64::from(number) == libc::SYS_exit_group || is_last_thread()) {
        super::triggers::at_exit(crate::inspect::Boundary::Frame(caller_sp));
    }
}

/// Whether the thread pointer is the C library's, which a check needs. Go without cgo installs its own.
fn has_thread_locals() -> bool {
    let pointer = sys::arch::thread_pointer();
    // SAFETY: the call only reads a word beside the one that `thread_pointer` has read.
    pointer != 0 && pointer == unsafe { libc::pthread_self() } as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_load_that_leads_straight_to_the_call_is_taken() {
        let found = |code: &[u8]| load_before(code, code.len()).map(|load| (load.offset, load.len));
        // Go's runtime, GCC with and without optimisation, and a 64-bit load.
        assert_eq!(found(&[0x8b, 0x7c, 0x24, 8, 0xb8, 231, 0, 0, 0]), Some((4, 5)));
        assert_eq!(found(&[0xb8, 231, 0, 0, 0, 0x31, 0xff]), Some((0, 5)));
        assert_eq!(found(&[0xb8, 60, 0, 0, 0, 0x8b, 0x55, 0xfc, 0x48, 0x89, 0xd7]), Some((0, 5)));
        assert_eq!(found(&[0x48, 0xc7, 0xc0, 231, 0, 0, 0, 0xbf, 1, 0, 0, 0]), Some((0, 7)));
        // Another call, another register, a second load, and a call in between.
        assert_eq!(found(&[0xb8, 39, 0, 0, 0]), None);
        assert_eq!(found(&[0x41, 0xb8, 231, 0, 0, 0]), None);
        assert_eq!(found(&[0xb8, 231, 0, 0, 0, 0x89, 0xf8]), None);
        assert_eq!(found(&[0xb8, 231, 0, 0, 0, 0xe8, 0, 0, 0, 0]), None);
    }
}
