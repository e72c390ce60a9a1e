//! What a program that was written for LeakSanitizer says about its check.

use super::elf::Elf;
use super::report::protocol::{LSAN_SWITCHES, lsan_flag, lsan_options};
use super::report::{Entry, Reason, Record, surroundings};
use super::terms::LsanHooks;
use crate::lock::LockCell;
use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;

#[derive(Clone, Copy)]
struct Wishes {
    is_turned_off: Option<unsafe extern "C" fn() -> c_int>,
    suppressions: &'static [u8],
    options: &'static [u8],
}

static WISHES: LockCell<Wishes> =
    LockCell::new(Wishes { is_turned_off: None, suppressions: b"", options: b"" });

/// Calls the hooks that give text. `exported` has those that the loader knows. A program that is not linked to
/// this library exports none, so the rest are sought in its `file`, which is loaded at `bias`.
pub fn ask(exported: LsanHooks, program: Option<(&Elf, usize)>) {
    type TextHook = Option<unsafe extern "C" fn() -> *const c_char>;
    let names = [c"__lsan_is_turned_off", c"__lsan_default_suppressions", c"__lsan_default_options"];
    let [is_turned_off, suppressions, options] = match program {
        Some((file, bias)) => {
            file.functions(names).map(|address| address.map_or(0, |address| bias + address))
        }
        None => [0; 3],
    };
    // SAFETY: each address is zero or that of a function with LeakSanitizer's type, whose text is null or lasts.
    let wishes = unsafe {
        let text = |exported: TextHook, address: usize| {
            let text = exported.or(transmute::<usize, TextHook>(address)).and_then(|hook| hook().as_ref());
            text.map_or(&[][..], |text| CStr::from_ptr(text).to_bytes())
        };
        Wishes {
            is_turned_off: (exported.is_turned_off)
                .or(transmute::<usize, Option<unsafe extern "C" fn() -> c_int>>(is_turned_off)),
            suppressions: text(exported.default_suppressions, suppressions),
            options: text(exported.default_options, options),
        }
    };
    *WISHES.lock() = wishes;
}

/// The program's options and then the environment's, which override them.
fn options() -> [&'static [u8]; 2] {
    [WISHES.lock().options, surroundings::variable(b"LSAN_OPTIONS").unwrap_or_default()]
}

/// Adds the suppressions and options, for the reader of the record to apply.
pub fn add_to(record: &mut Record) {
    let suppressions = WISHES.lock().suppressions;
    if !suppressions.is_empty() {
        record.add(Entry::Suppressions(suppressions));
    }
    for text in options().into_iter().filter(|text| !text.is_empty()) {
        record.add(Entry::Options(text));
    }
}

/// Why no leaks are to be sought on this occasion, if so.
pub fn why_turned_off(reason: Reason) -> Option<&'static str> {
    let is_off = |switch: &str| {
        let texts = options().into_iter().filter_map(|text| str::from_utf8(text).ok());
        let values = texts.flat_map(lsan_options).filter(|&(name, _)| name == switch);
        values.last().and_then(|(_, value)| lsan_flag(value)) == Some(false)
    };
    let [always, at_exit] = LSAN_SWITCHES;
    let hook = WISHES.lock().is_turned_off;
    // SAFETY: the hook has LeakSanitizer's type.
    if hook.is_some_and(|hook| unsafe { hook() } != 0) {
        Some("__lsan_is_turned_off turned the search for leaks off")
    } else if is_off(always) {
        Some("detect_leaks=0 turned the search for leaks off")
    } else if reason.is_final() && is_off(at_exit) {
        Some("leak_check_at_exit=0 turned the search for leaks off")
    } else {
        None
    }
}
