//! Parking, driven as a stop of the world drives it.

#[path = "../../../../src/threads/parking.rs"]
mod parking;

use crate::Plain;
use loom::thread::{self, JoinHandle};
use parking::{Parking, Ticket};
use std::sync::Arc;

/// A thread's registers and what it writes to the heap, as one number.
type Memory = Arc<Plain<u32>>;

/// Starts a thread that works, gets the signal, and works again. It returns its ticket, which thereby stays
/// in place, so that a late use shows as a race and not as a crash.
fn signal(parking: &Arc<Parking<Memory>>) -> JoinHandle<(u32, Box<Ticket<Memory>>)> {
    let parking = parking.clone();
    thread::spawn(move || {
        let memory = Arc::new(Plain::new(1));
        let ticket = Box::new(Ticket::new(memory.clone()));
        parking.park(&ticket);
        (memory.0.replace(0), ticket)
    })
}

/// Waits for so many threads, and then changes the memory of all that are parked.
fn collect(parking: &Parking<Memory>, threads: usize) {
    loop {
        let arrivals = parking.arrivals();
        match threads.saturating_sub(parking.parked().count()) {
            0 => break,
            running => parking.await_arrivals(arrivals, running as u32, std::time::Duration::MAX),
        };
    }
    parking.parked().for_each(|memory| assert_eq!(memory.0.replace(2), 1));
}

#[test]
fn parked_threads_stand_still_and_all_go_on() {
    crate::check(2, || {
        let parking = Arc::new(Parking::new());
        parking.open();
        let threads = [signal(&parking), signal(&parking)];
        collect(&parking, 2);
        parking.close();
        threads.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap().0, 2));
    });
}

#[test]
fn a_release_lets_the_parked_go_and_loses_no_straggler() {
    crate::check(2, || {
        let parking = Arc::new(Parking::new());
        parking.open();
        let early = signal(&parking);
        collect(&parking, 1);
        parking.release();
        let straggler = signal(&parking);
        collect(&parking, 1);
        parking.close();
        for thread in [early, straggler] {
            assert_eq!(thread.join().unwrap().0, 2);
        }
    });
}

#[test]
fn a_late_signal_strands_nobody_and_spoils_no_later_pause() {
    crate::check(2, || {
        let parking = Arc::new(Parking::new());
        parking.open();
        let late = signal(&parking);
        parking.close();

        parking.open();
        let punctual = signal(&parking);
        collect(&parking, 1);
        parking.close();
        let seen = [late, punctual].map(|thread| thread.join().unwrap());
        assert!(seen.iter().any(|(memory, _)| *memory == 2));
    });
}
