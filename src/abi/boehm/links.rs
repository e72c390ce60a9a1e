//! Short and long disappearing links.

use super::{DUPLICATE, NO_MEMORY, NOT_FOUND, SUCCESS, UNIMPLEMENTED};
use crate::collect::LinkKind;
use crate::heap::Object;
use crate::libgc::leaks::GC_find_leak;
use crate::libgc::{messages, start};
use crate::lock;
use crate::sys::WORD;
use core::ffi::c_int;

#[inline]
fn check_address(link: usize) {
    if link == 0 || !link.is_multiple_of(WORD) {
        messages::abort(format_args!(
            "a disappearing link must be an aligned word, and cannot be at {link:#x}"
        ));
    }
}

/// # Safety
/// The link must stay writable for as long as it is registered.
#[inline(always)] // so that the kind is a constant, and no field of the table is chosen by it
unsafe fn register(kind: LinkKind, link: usize, target: usize) -> c_int {
    check_address(link);
    let (locked, _) = start::enter();
    locked.count_towards_bias();
    if GC_find_leak.is_on() {
        return UNIMPLEMENTED;
    }
    // SAFETY: the link is an aligned word, and stays writable while it is registered.
    match unsafe { locked.weak_links().of_kind(kind).insert(link, target) } {
        Ok(false) => SUCCESS,
        Ok(true) => DUPLICATE,
        Err(_) => NO_MEMORY,
    }
}

/// # Safety
/// The new link must stay writable for as long as it is registered.
#[inline]
unsafe fn move_link(kind: LinkKind, link: usize, new_link: usize) -> c_int {
    check_address(new_link);
    let locked = lock::lock();
    let mut all = locked.weak_links();
    let links = all.of_kind(kind);
    match links.target_of(link) {
        None => NOT_FOUND,
        Some(_) if new_link == link => SUCCESS,
        Some(_) if links.target_of(new_link).is_some() => DUPLICATE,
        Some(target) => {
            // The removal makes the room that the insertion needs.
            links.remove(link);
            // SAFETY: the new link is an aligned word, and stays writable while it is registered.
            messages::or_abort(unsafe { links.insert(new_link, target) });
            SUCCESS
        }
    }
}

macro_rules! link_functions {
    ($($kind:ident => $register:ident $move:ident $unregister:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $register(link: usize, target: usize) -> c_int {
            // SAFETY: the caller passes a link that lasts.
            unsafe { register(LinkKind::$kind, link, target) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $move(link: usize, new_link: usize) -> c_int {
            // SAFETY: the caller passes a link that lasts.
            unsafe { move_link(LinkKind::$kind, link, new_link) }
        }

        #[unsafe(no_mangle)]
        extern "C" fn $unregister(link: usize) -> c_int {
            lock::lock().weak_links().of_kind(LinkKind::$kind).remove(link).is_some().into()
        }
    )*};
}

link_functions! {
    Short => GC_general_register_disappearing_link GC_move_disappearing_link GC_unregister_disappearing_link;
    Long => GC_register_long_link GC_move_long_link GC_unregister_long_link;
}

#[unsafe(no_mangle)]
extern "C" fn GC_register_disappearing_link(link: usize) -> c_int {
    let Some(holder) = Object::containing(link) else {
        messages::abort(format_args!("GC_register_disappearing_link({link:#x}): not in an object"))
    };
    // SAFETY: a link in an object is forgotten when that dies.
    unsafe { register(LinkKind::Short, link, holder.start) }
}
