//! The microbenchmarks that have a counterpart in the Rust API. See `bench/micro` for the cases and the usage.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::process::ExitCode;
use std::ptr::{self, NonNull};
use std::time::{Duration, Instant};
use std::{env, thread};

use tidemark::{Allocator, Kind, Tracer};

const WINDOW: usize = 64;

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [milliseconds, family, n] = arguments.as_slice() else {
        panic!("usage: micro-rust MILLISECONDS FAMILY N")
    };
    let budget = Duration::from_millis(milliseconds.parse().expect("a number of milliseconds"));
    let Some(run) = case(family, n.parse().expect("a number")) else { return ExitCode::from(77) };
    ns_per_operation(&run, budget / 4);
    eprintln!("ns={:.3}", ns_per_operation(&run, budget));
    ExitCode::SUCCESS
}

fn ns_per_operation(run: &dyn Fn(usize), budget: Duration) -> f64 {
    let (began, mut done) = (Instant::now(), 0);
    while began.elapsed() < budget {
        run(1 + done / 4);
        done += 1 + done / 4;
    }
    began.elapsed().as_nanos() as f64 / done as f64
}

fn case(family: &str, n: usize) -> Option<Box<dyn Fn(usize)>> {
    let scramble = |i: usize| i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    Some(match family {
        "alloc" => Box::new(move |count| churn(count, |_| block(Kind::SCANNED, n))),
        "mixed" => {
            Box::new(move |count| churn(count, |i| block(Kind::SCANNED, 1 + ((scramble(i) * n) >> 32))))
        }
        "atomic" => Box::new(move |count| churn(count, |_| block(Kind::POINTER_FREE, n))),
        "typed" if n >= 3 * size_of::<usize>() => {
            // SAFETY: every block of this kind has three words, and the tracer only reads two of them.
            let kind = unsafe { Kind::with_tracer(trace_first_and_third) }?;
            Box::new(move |count| churn(count, |_| block(kind, n)))
        }
        "uncollectable" => Box::new(move |count| allocate_and_free(count, n)),
        "parallel" => Box::new(move |count| in_threads(1_000_000 * count, n)),
        "thread" => Box::new(move |count| (0..count).for_each(|_| in_threads(n, 1))),
        _ => return None,
    })
}

unsafe extern "C" fn trace_first_and_third(object: *const usize, _bytes: usize, tracer: &mut Tracer) {
    for index in [0, 2] {
        // SAFETY: the block has at least three words.
        tracer.visit(unsafe { object.add(index).read() });
    }
}

#[inline(always)]
fn block(kind: Kind, size: usize) -> NonNull<u8> {
    let block = tidemark::allocate(kind, size).expect("out of memory");
    for at in (4096..size).step_by(4096) {
        // SAFETY: the offset is within the new block.
        unsafe { block.add(at).write_volatile(1) };
    }
    block
}

fn churn(count: usize, mut allocate: impl FnMut(usize) -> NonNull<u8>) {
    let mut window = [ptr::null_mut::<u8>(); WINDOW];
    for i in 0..count {
        let block = allocate(i).as_ptr();
        // SAFETY: the block is new and not empty, and the slot is in the array. Volatile keeps both writes.
        unsafe {
            block.write_volatile(1);
            (&raw mut window[i % WINDOW]).write_volatile(block);
        }
    }
    black_box(&window);
}

fn allocate_and_free(count: usize, size: usize) {
    let layout = Layout::from_size_align(size.max(1), 8).expect("a possible size");
    let mut window = [None::<NonNull<u8>>; WINDOW];
    // SAFETY: each block came from this allocator with this layout, and leaves the window as it is freed.
    let free = |block: NonNull<u8>| unsafe { Allocator.dealloc(block.as_ptr(), layout) };
    churn(count, |i| {
        window[i % WINDOW].take().map(free);
        // SAFETY: the layout's size is not zero.
        *window[i % WINDOW].insert(NonNull::new(unsafe { Allocator.alloc(layout) }).expect("out of memory"))
    });
    window.into_iter().flatten().for_each(free);
}

fn in_threads(allocations: usize, threads: usize) {
    let share = move || churn(allocations / threads, |_| block(Kind::SCANNED, 32));
    let running: Vec<_> = (0..threads).map(|_| thread::spawn(share)).collect();
    running.into_iter().for_each(|thread| thread.join().expect("a thread failed"));
}
