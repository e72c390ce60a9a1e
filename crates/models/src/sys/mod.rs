//! The lock, and stand-ins for the system.

#[allow(dead_code)]
#[path = "../../../../src/sys/lock.rs"]
pub mod lock;
pub mod sync;

pub mod memory {
    #[derive(Debug)]
    pub struct OutOfMemory;
}

pub mod array {
    use super::memory::OutOfMemory;
    use std::ops::{Deref, DerefMut};

    pub struct Array<T>(Vec<T>);

    impl<T: Copy> Array<T> {
        pub const fn new() -> Self {
            Self(Vec::new())
        }

        pub fn shrink_to(&mut self, _capacity: usize) {}

        pub fn push(&mut self, value: T) -> Result<(), OutOfMemory> {
            self.extend_from_slice(&[value])
        }

        pub fn extend_from_slice(&mut self, values: &[T]) -> Result<(), OutOfMemory> {
            self.0.extend_from_slice(values);
            Ok(())
        }
    }

    impl<T> Deref for Array<T> {
        type Target = Vec<T>;

        fn deref(&self) -> &Vec<T> {
            &self.0
        }
    }

    impl<T> DerefMut for Array<T> {
        fn deref_mut(&mut self) -> &mut Vec<T> {
            &mut self.0
        }
    }
}

pub mod helper {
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

#[test]
fn the_lock_excludes_orders_and_wakes_every_waiter() {
    crate::check(2, || {
        let lock = std::sync::Arc::new(lock::Lock::new(crate::Plain::new(0)));
        let add = |lock: &lock::Lock<crate::Plain<u32>>| {
            let count = lock.lock();
            count.0.set(count.0.get() + 1);
        };
        let threads = [lock.clone(), lock.clone()].map(|lock| loom::thread::spawn(move || add(&lock)));
        add(&lock);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(lock.lock().0.get(), 3);
    });
}
