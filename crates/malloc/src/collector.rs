//! The private exports of `libtidemark.so`, which `src/abi/malloc` defines and documents.

use core::ffi::{c_char, c_int, c_void};

use crate::entry::{Frame, Interruptions, Totals};
use crate::terms::{Function, Launch, LsanHooks, Strings};

unsafe extern "C-unwind" {
    pub safe fn tidemark_start(hooks: LsanHooks, watch_endings: extern "C-unwind" fn());

    pub fn tidemark_allocate(
        size: usize,
        align: usize,
        function: Function,
        pc: usize,
        frame: Frame,
    ) -> *mut c_void;
    // Only the jumps in `allocate` reach these four, so their arguments need no declaring.
    pub fn tidemark_malloc();
    pub fn tidemark_calloc();
    pub fn tidemark_realloc();
    pub fn tidemark_realloc_array();
    pub fn tidemark_free(block: *mut c_void, _: usize, function: Function, pc: usize, frame: Frame);
    pub safe fn tidemark_usable_size(block: *mut c_void) -> usize;
    pub safe fn tidemark_totals() -> Totals;
    pub safe fn tidemark_trim(spare: usize);
    pub safe fn tidemark_tune(parameter: c_int, value: c_int);
    pub safe fn tidemark_allow_mismatched_frees();
    pub safe fn tidemark_note_protection(address: *mut c_void, length: usize, key: c_int);
    pub fn tidemark_advise(address: *mut c_void, length: usize, advice: c_int) -> bool;
    pub safe fn tidemark_is_offloading() -> bool;
    pub safe fn tidemark_explain_fault(address: *mut c_void);

    pub safe fn tidemark_interruptions() -> Interruptions;
    pub safe fn tidemark_note_program_signal();

    pub safe fn tidemark_report_exit(caller_sp: usize, exit_function: usize) -> c_int;
    pub fn tidemark_report_signal(signal: c_int, context: *mut c_void, can_wait: bool) -> bool;
    pub fn tidemark_launch(
        launch: &Launch,
        start: unsafe extern "C-unwind" fn(*mut c_void, Strings) -> c_int,
        context: *mut c_void,
    );
    pub safe fn tidemark_restore_environment();
    pub fn tidemark_set_mode(name: *const c_char) -> c_int;
    pub safe fn tidemark_is_checking() -> bool;
    pub safe fn tidemark_check_leaks(list_reachable: bool, caller_sp: usize) -> c_int;
    pub safe fn tidemark_ignore_new_blocks(change: c_int);
    pub safe fn tidemark_ignore_block(block: *const c_void);
    pub safe fn tidemark_root_region(start: *const c_void, size: usize, add: bool);
}
