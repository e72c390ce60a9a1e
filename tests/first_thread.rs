//! The locks of the safe Rust interface, before and as the process starts its second thread. The usual harness would
//! have started one already.
#![forbid(unsafe_code)]

use std::sync::mpsc;
use std::time::Duration;
use std::{panic, thread};
use tidemark::{Lock, Shared};

fn main() {
    let number = Shared::new(Lock::new(Shared::new(1)));

    let readers = (number.read(), number.read());
    assert_eq!(**readers.0 + **readers.1, 2);
    drop(readers);
    number.set(Shared::new(2));

    let reentered = Lock::new(1);
    let reader = reentered.read();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(|| reentered.set(2));
    drop(panic::take_hook());
    assert!(outcome.is_err() && *reader == 1, "a writer got past a reader");

    let mut writer = number.write();
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| sender.send(*number.get()));
        assert!(receiver.recv_timeout(Duration::from_millis(50)).is_err(), "a reader got past a writer");
        *writer = Shared::new(3);
        drop(writer);
    });
    assert_eq!(receiver.recv(), Ok(3));
}
