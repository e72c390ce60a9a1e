//! Profiles a program that `tidemark` starts. Of its processes, the one with the highest peak is reported.

use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::poll::PollTimeout;
use nix::unistd::geteuid;
use tidemark_profile::{Process, Profile};
use tidemark_report::{Record, counted};

use super::{HeapOptions, analyse, launch};
use crate::checking::child::Child;
use crate::checking::inbox::{Inbox, Senders, secret};
use crate::checking::progress::Progress;
use crate::program::Survey;

/// How long to wait, once the program has ended, for the rest of a snapshot that another process has begun.
const LINGER: Duration = Duration::from_secs(30);
const REFRESH_MS: u8 = 100;

#[derive(Default)]
struct Snapshots {
    /// What comes before each snapshot.
    greeting: usize,
    /// The peak and the bytes of the best so far.
    largest: Option<(u64, Vec<u8>)>,
    count: u64,
}

impl Snapshots {
    fn receive(&mut self, inbox: &mut Inbox, child: Option<&Child>, progress: &mut Progress) -> Result<()> {
        let timeout = match (inbox.is_receiving(), child) {
            (true, _) => PollTimeout::from(REFRESH_MS),
            (false, Some(_)) => PollTimeout::NONE,
            (false, None) => PollTimeout::ZERO,
        };
        for letter in inbox.receive(child.map(Child::alarm), timeout)? {
            let bytes = letter.release();
            let peak = Process::of(&bytes[self.greeting..]).map_or(0, |process| process.peak_bytes);
            self.count += 1;
            if self.largest.as_ref().is_none_or(|&(largest, _)| peak >= largest) {
                self.largest = Some((peak, bytes));
            }
        }
        if inbox.is_receiving() {
            progress.show(format_args!("reading the heap"));
        } else {
            *progress = Progress::new();
        }
        Ok(())
    }
}

/// Runs the program. Returns how it ended, and its profile or why there is none.
pub fn profile(options: &HeapOptions) -> Result<(ExitStatus, Result<Profile>)> {
    let (mut program, binary) = launch::prepare(&options.words, options.allocator)?;
    let traits = Survey::default().traits(&binary);
    if let Some(obstacle) = traits.obstacle {
        bail!("cannot profile {}: {obstacle}", program.name);
    }
    // The name is public, in /proc/net/unix. The token is only in the program's environment.
    let name = format!("tidemark-heap-{:016x}", secret()?);
    let token = format!("{:016x}{:016x}", secret()?, secret()?);
    program.command.env("TIDEMARK_HEAP_TO", format!("{name}:{}:{token}", geteuid()));
    if let Some(interval) = if options.exact { Some(1) } else { options.sample } {
        program.command.env("TIDEMARK_HEAP_SAMPLE", interval.to_string());
    }
    let mut snapshots = Snapshots { greeting: Record::first_line(&token).len(), ..Snapshots::default() };
    let mut inbox = Inbox::listen(&name, Senders::Knowing(token))?;
    let mut child = Child::spawn(&mut program)?;
    let mut progress = Progress::new();
    let status = loop {
        snapshots.receive(&mut inbox, Some(&child), &mut progress)?;
        child.attend(|_, _| {})?;
        if let Some(status) = child.status {
            break status;
        }
    };
    child.stop_relaying()?;
    let ended = Instant::now();
    snapshots.receive(&mut inbox, None, &mut progress)?;
    while inbox.is_receiving() && ended.elapsed() < LINGER {
        snapshots.receive(&mut inbox, None, &mut progress)?;
    }
    drop((inbox, progress));

    let Some((_, mut bytes)) = snapshots.largest else {
        let why = "sent no snapshot. It crashed, was killed, or ended by a way that is not seen, such as a raw \
                   system call; `tidemark heap --pid` takes a snapshot while it runs";
        return Ok((status, Err(anyhow::anyhow!("{} {why}", program.name))));
    };
    bytes.drain(..snapshots.greeting);
    let profile = analyse(bytes, options).map(|mut profile| {
        if snapshots.count > 1 {
            profile
                .notes
                .push(format!("of {}, this one had the highest peak", counted(snapshots.count, "process")));
        }
        if let Some(allocator) = traits.other_allocator {
            profile.notes.push(format!("the program has {allocator} linked into it, whose heap is not seen"));
        }
        profile
    });
    Ok((status, profile.with_context(|| format!("cannot use the snapshot of {}", program.name))))
}
