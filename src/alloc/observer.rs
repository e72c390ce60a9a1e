//! Lets the leak checker see every object that the collector's own interfaces allocate and free.
//!
//! Only slow paths call it. Its installer makes every allocation slow, through `Config::unbatch`.

use crate::heap::Object;
use crate::heap::space::Page;
use crate::lock;
use core::ptr::NonNull;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Takes an object and the size that was asked for, or no size when it is freed.
type Observer = fn(Object, Option<usize>);

static OBSERVER: AtomicUsize = AtomicUsize::new(0);

pub fn install(observer: Observer) {
    OBSERVER.store(observer as usize, Release);
}

#[inline]
fn current() -> Option<Observer> {
    // SAFETY: the word is zero or an observer.
    unsafe { core::mem::transmute(OBSERVER.load(Acquire)) }
}

/// Reports the result of an allocation, and passes it on.
#[inline]
pub fn allocated(result: Option<NonNull<u8>>, size: usize) -> Option<NonNull<u8>> {
    #[cold]
    fn report(observer: Observer, start: usize, size: usize) {
        if let Some(object) = Object::at(start) {
            // The flag makes its free a slow one too.
            let locked = lock::lock();
            object.set_flag(Page::FINALIZABLE);
            drop(locked);
            observer(object, Some(size));
        }
    }
    if let (Some(observer), Some(start)) = (current(), result) {
        report(observer, start.as_ptr() as usize, size);
    }
    result
}

#[inline]
pub fn freed(object: Object) {
    if let Some(observer) = current() {
        observer(object, None);
    }
}
