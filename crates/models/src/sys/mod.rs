//! Stand-ins for the system.

pub mod futex;

/// A barrier on all threads and a light fence order each other as two full fences do.
pub mod barrier {
    pub fn light_fence() {
        loom::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }

    pub fn fence_all_threads() -> bool {
        light_fence();
        true
    }

    pub use light_fence as fence_all_threads_or_wait;
}

pub mod write_tracker {
    use super::futex::AtomicU8;
    use std::ops::Range;
    use std::sync::atomic::Ordering::SeqCst;

    /// Whether the one page counts as written.
    pub static IS_WRITTEN: AtomicU8 = AtomicU8::new(0);

    pub struct WriteTracker;

    impl WriteTracker {
        pub fn is_intact(&self) -> bool {
            true
        }

        pub fn renew_watch(&self, range: Range<usize>, mut visit: impl FnMut(Range<usize>)) -> Option<()> {
            if IS_WRITTEN.swap(0, SeqCst) != 0 {
                visit(range);
            }
            Some(())
        }

        pub fn unwatch(&self, _: Range<usize>) -> Option<()> {
            IS_WRITTEN.store(1, SeqCst);
            Some(())
        }
    }
}

pub mod memory {
    #[derive(Debug)]
    pub struct OutOfMemory;
}

pub mod threads {
    use std::ffi::c_void;

    pub struct Helper(Option<loom::thread::JoinHandle<i32>>);

    impl Helper {
        pub fn send_away(&mut self) {}

        pub const fn new() -> Self {
            Self(None)
        }

        pub unsafe fn start(
            &mut self,
            body: extern "C" fn(*mut c_void) -> i32,
            argument: *mut c_void,
        ) -> bool {
            let argument = argument as usize;
            self.0 = Some(loom::thread::spawn(move || body(argument as *mut c_void)));
            true
        }

        pub fn join(&mut self) {
            if let Some(thread) = self.0.take() {
                thread.join().unwrap();
            }
        }
    }
}

pub mod limits {
    pub fn processors() -> usize {
        unreachable!("the models set a number of markers")
    }

    pub use processors as processor_quota;
}
