//! Stand-ins for the system.

pub mod futex;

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
