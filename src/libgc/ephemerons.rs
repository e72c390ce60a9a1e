//! The callback for an empty mark stack, with which a program marks the values of its own ephemerons.

use super::marks;
use super::variables::variables;
use crate::heap::Object;
use crate::heap::space::SPACE;
use crate::heap::tracer::{EachOffset, Tracer};
use crate::lock::Locked;
use core::ffi::c_void;

pub type EmptyFn = unsafe extern "C" fn(top: *mut c_void, limit: *mut c_void) -> *mut c_void;

variables! {
    pub ON_EMPTY: Option<EmptyFn> = None;
}

/// Calls the program, and queues the unmarked objects that it pushes. Returns whether there were any.
pub fn ask_program(locked: &Locked) -> bool {
    let Some(callback) = ON_EMPTY.get() else { return false };
    let epoch = locked.heap().epoch();
    let mut has_marked = false;
    let mut keep = EachOffset(|offset| {
        if let Some(object) = Object::containing(SPACE.address(0) + offset)
            && !object.is_marked(epoch)
        {
            locked.markers().keep(object);
            has_marked = true;
        }
    });
    // SAFETY: the program gave the function for this stage, and `top` is the tracer that it may push to.
    marks::lend(&mut Tracer::new(&mut keep), |top| unsafe { callback(top, marks::limit_of(top)) });
    has_marked
}
