//! Receives records on a socket in Linux's abstract namespace.
//!
//! Any local user can connect to such a socket. So no connection is ever waited for, and one counts only
//! once it has shown that it comes from a checked process.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::unistd::geteuid;
use tidemark_report::Record;

/// How many connections of other users may be open before they have shown a token.
const MOST_STRANGERS: usize = 256;

/// Whose records to take.
pub enum Senders {
    /// Those who know this token. The user is no guide, as a server's workers change theirs.
    Knowing(String),
    Process(u32),
}

pub struct Inbox {
    listener: UnixListener,
    /// What a record must start with.
    greeting: String,
    only: Option<u32>,
    open: Vec<Letter>,
}

/// A record and its sender, who waits for an answer.
pub struct Letter {
    stream: UnixStream,
    /// As this process sees it, which may not be as the sender does. `None` if the kernel does not tell.
    pub pid: Option<u32>,
    same_user: bool,
    pub bytes: Vec<u8>,
}

enum State {
    Arriving,
    Whole,
    Unwanted,
}

impl Inbox {
    pub fn listen(name: &str, senders: Senders) -> Result<Self> {
        let listener = SocketAddr::from_abstract_name(name)
            .and_then(|address| UnixListener::bind_addr(&address))
            .context("cannot listen for reports")?;
        listener.set_nonblocking(true)?;
        let (greeting, only) = match senders {
            Senders::Knowing(token) => (Record::first_line(&token), None),
            Senders::Process(pid) => (String::new(), Some(pid)),
        };
        Ok(Self { listener, greeting, only, open: Vec::new() })
    }

    /// Whether a checked process is in the middle of sending.
    pub fn is_receiving(&self) -> bool {
        self.open.iter().any(|letter| letter.bytes.len() >= self.greeting.len())
    }

    /// Waits until something arrives, `also` is readable, or `timeout` passes. Returns the whole records.
    pub fn receive(&mut self, also: Option<BorrowedFd>, timeout: PollTimeout) -> Result<Vec<Letter>> {
        let streams = self.open.iter().map(|letter| letter.stream.as_fd());
        let mut watched: Vec<_> = streams
            .chain([self.listener.as_fd()])
            .chain(also)
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        match poll(&mut watched, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error).context("cannot wait for reports"),
        }
        self.accept()?;

        let (mut whole, mut strangers) = (Vec::new(), 0);
        for mut letter in std::mem::take(&mut self.open) {
            match letter.read(self.greeting.as_bytes()) {
                State::Arriving => {
                    let is_stranger = !letter.same_user && letter.bytes.len() < self.greeting.len();
                    strangers += usize::from(is_stranger);
                    if !is_stranger || strangers <= MOST_STRANGERS {
                        self.open.push(letter);
                    }
                }
                State::Whole => whole.push(letter),
                State::Unwanted => {}
            }
        }
        Ok(whole)
    }

    fn accept(&mut self) -> Result<()> {
        loop {
            let stream = match self.listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                // The rest wait in the backlog until some of the open ones have been answered.
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) && !self.open.is_empty() => {
                    return Ok(());
                }
                Err(error) => return Err(error).context("cannot receive a report"),
            };
            let peer = getsockopt(&stream, PeerCredentials)?;
            // gVisor answers with the caller's own ID.
            let pid = Some(peer.pid() as u32).filter(|&pid| pid != std::process::id());
            if self.only.is_none() || pid.is_none() || self.only == pid {
                stream.set_nonblocking(true)?;
                self.open.push(Letter {
                    stream,
                    pid,
                    same_user: peer.uid() == geteuid().as_raw(),
                    bytes: Vec::new(),
                });
            }
        }
    }
}

impl Letter {
    fn read(&mut self, greeting: &[u8]) -> State {
        let missing = greeting.len().saturating_sub(self.bytes.len());
        let mut outcome = (&self.stream).take(missing as u64).read_to_end(&mut self.bytes);
        let greeted = self.bytes.starts_with(greeting);
        if greeted {
            outcome = self.stream.read_to_end(&mut self.bytes);
        }
        match outcome {
            Err(error) if error.kind() == ErrorKind::WouldBlock => State::Arriving,
            // A sender that died leaves a record without an end, which is reported as such.
            _ if greeted => State::Whole,
            _ => State::Unwanted,
        }
    }

    /// Lets the sender go on, with its exit status untouched.
    pub fn answer(mut self, outcome: u8) {
        // A process that has only announced itself is gone already.
        let _ = self.stream.write_all(&[outcome, 0]);
    }

    /// Lets the sender go on before its record has been read.
    pub fn release(mut self) -> Vec<u8> {
        let bytes = std::mem::take(&mut self.bytes);
        self.answer(0);
        bytes
    }
}

/// A number that no other user can guess.
pub fn secret() -> Result<u64> {
    getrandom::u64().map_err(|error| anyhow::anyhow!("cannot get random numbers: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_those_who_know_the_token_are_heard() {
        let name = format!("tidemark-test-{:x}", secret().unwrap());
        let mut inbox = Inbox::listen(&name, Senders::Knowing("right".into())).unwrap();
        let connect = || UnixStream::connect_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let _silent = connect();
        connect().write_all(b"tidemark-record 1 wrong\nend\n").unwrap();
        let mut slow = connect();
        slow.write_all(b"tidemark-record 1 ri").unwrap();
        assert!(inbox.receive(None, PollTimeout::ZERO).unwrap().is_empty());
        assert!(!inbox.is_receiving());

        slow.write_all(b"ght\nend\n").unwrap();
        slow.shutdown(std::net::Shutdown::Write).unwrap();
        let letters = inbox.receive(None, PollTimeout::ZERO).unwrap();
        assert_eq!(
            letters.iter().map(|letter| &letter.bytes).collect::<Vec<_>>(),
            [b"tidemark-record 1 right\nend\n"]
        );
    }
}
