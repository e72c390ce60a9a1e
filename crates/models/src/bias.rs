//! The bias, put together with a mutex as the collector's lock does it.

#[allow(dead_code)]
#[path = "../../../src/bias.rs"]
mod real;

use crate::Plain;
use crate::mutex::Mutex;
use real::Bias;
use std::sync::Arc;
use std::time::Duration;

static MUTEX: Mutex<()> = Mutex::new(());
static BIAS: Bias = Bias::new();

/// Loom ends no wait by its limit, so a thread that has to look again does that without sleeping.
fn before_sleep<const ME: usize>() -> Option<Duration> {
    // SAFETY: the bias is only ever granted on this mutex.
    while unsafe { BIAS.withdraw(ME, &MUTEX) }.is_some() {
        loom::thread::yield_now();
    }
    None
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Turn {
    Plain,
    TakesBias,
}

/// Adds one to the count in each turn at the lock, as the thread whose thread pointer is `ME`.
fn take_turns<const ME: usize>(count: &Plain<usize>, turns: &[Turn]) {
    for &turn in turns {
        if !BIAS.try_enter(ME) {
            std::mem::forget(MUTEX.lock_with(before_sleep::<ME>));
        }
        if turn == Turn::TakesBias {
            BIAS.grant(ME, &MUTEX);
        }
        count.0.set(count.0.get() + 1);
        if BIAS.leave() {
            // SAFETY: this thread holds the mutex, and has no guard.
            unsafe { MUTEX.unlock() };
        }
    }
}

/// Checks that threads with these turns exclude each other, see each other's writes, and all get their turns.
fn check(preemptions: usize, [first, second, third]: [&'static [Turn]; 3]) {
    crate::check(preemptions, move || {
        let count = Arc::new(Plain::new(0));
        let spawn = |body: fn(&Plain<usize>, &[Turn]), turns: &'static [Turn]| {
            let count = count.clone();
            (!turns.is_empty()).then(|| loom::thread::spawn(move || body(&count, turns)))
        };
        let others = [spawn(take_turns::<4>, second), spawn(take_turns::<6>, third)];
        take_turns::<2>(&count, first);
        for thread in others.into_iter().flatten() {
            thread.join().unwrap();
        }
        assert_eq!(count.0.get(), first.len() + second.len() + third.len());
    });
}

#[test]
fn two_threads_take_the_bias_from_each_other() {
    check(2, [&[Turn::TakesBias, Turn::Plain], &[Turn::TakesBias, Turn::Plain], &[]]);
}

#[test]
fn a_thread_may_sleep_while_another_withdraws_the_bias() {
    check(1, [&[Turn::TakesBias, Turn::Plain], &[Turn::Plain], &[Turn::Plain]]);
}
