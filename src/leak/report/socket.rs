//! Connections to the command line.
//!
//! Each record gets a fresh one, to an abstract Unix socket. That still works after the program has
//! closed its descriptors, changed its user or changed its root. Anyone may listen on such a name, so
//! the kernel is asked who does before anything is sent.

pub use super::protocol::HEADER;
use crate::sys::errno;
use crate::sys::linux::file::File;
use crate::sys::linux::procfs;
use crate::sys::print::Text;
use core::ffi::c_long;

/// Makes a raw system call until no signal interrupts it.
pub fn patiently(mut call: impl FnMut() -> c_long) -> c_long {
    loop {
        let result = call();
        if result >= 0 || errno() != libc::EINTR {
            return result;
        }
    }
}

/// Connects to the command line that started this process. Also returns the token that it expects.
pub fn to_listener() -> Option<(File, &'static [u8])> {
    to_named(super::surroundings::listener()?)
}

/// Connects to the listener that `NAME:USER:TOKEN` describes. Also returns the token.
pub fn to_named(listener: &[u8]) -> Option<(File, &[u8])> {
    let mut fields = listener.split(|&byte| byte == b':');
    let (name, user, token) = (fields.next()?, procfs::number(fields.next()?, 10)?, fields.next()?);
    let (socket, peer) = connect(name)?;
    peer.is_none_or(|peer| peer.uid as usize == user).then_some((socket, token))
}

/// Connects to the process that asked for a check with a signal, which the kernel let it send.
pub fn to_requester(process: i32, request: usize) -> Option<File> {
    let name = Text::<32>::format(format_args!("tidemark-{request:016x}"));
    // SAFETY: the calls take no argument.
    let owners = unsafe { [0, libc::getuid(), libc::geteuid()] };
    let (socket, peer) = connect(name.as_c_str().to_bytes())?;
    // A process outside our namespace, as outside a container, has no number here.
    peer.is_none_or(|peer| (peer.pid == process || peer.pid == 0) && owners.contains(&peer.uid))
        .then_some(socket)
}

/// Also says who listens, unless the kernel does not tell: gVisor answers with the caller's own credentials.
fn connect(name: &[u8]) -> Option<(File, Option<libc::ucred>)> {
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [0; 108] };
    for (to, &byte) in address.sun_path.get_mut(1..=name.len())?.iter_mut().zip(name) {
        *to = byte as _;
    }
    let length = size_of::<libc::sa_family_t>() + 1 + name.len();
    let (mut peer, mut peer_size) = (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as _);
    // SAFETY: each address is that of a local of the size given.
    unsafe {
        let socket =
            File::adopt(libc::socket(libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0).into())?;
        // If the program has closed a standard stream, its other threads may still write to that number.
        let socket = if socket.descriptor() > libc::STDERR_FILENO {
            socket
        } else {
            super::surroundings::duplicate(socket.descriptor())?
        };
        let fd = socket.descriptor();
        let known = patiently(|| libc::syscall(libc::SYS_connect, fd, &address, length)) == 0
            && libc::getsockopt(
                fd,
                libc::SOL_SOCKET,
                libc::SO_PEERCRED,
                (&raw mut peer).cast(),
                &mut peer_size,
            ) == 0;
        known.then_some((socket, Some(peer).filter(|peer| peer.pid != crate::sys::process_id())))
    }
}

/// Sends all of `bytes`.
pub fn send(socket: &File, mut bytes: &[u8]) -> Option<()> {
    while !bytes.is_empty() {
        let (fd, start, len) = (socket.descriptor(), bytes.as_ptr(), bytes.len());
        // SAFETY: the bytes are readable, and the descriptor is ours.
        let sent = patiently(|| unsafe {
            libc::syscall(libc::SYS_sendto, fd, start, len, libc::MSG_NOSIGNAL, 0usize, 0usize)
        });
        bytes = bytes.get(usize::try_from(sent).ok()?..)?;
    }
    Some(())
}

/// Tells the reader that the record is whole.
pub fn finish(socket: &File) -> Option<()> {
    // SAFETY: the descriptor is ours.
    (unsafe { libc::shutdown(socket.descriptor(), libc::SHUT_WR) } == 0).then_some(())
}

/// Waits for the two bytes of the answer.
pub fn receive(socket: &File) -> Option<[u8; 2]> {
    let mut answer = [0; 2];
    for byte in &mut answer {
        // SAFETY: the byte is writable.
        let count = patiently(|| unsafe {
            libc::syscall(libc::SYS_read, socket.descriptor(), &raw mut *byte, 1usize)
        });
        if count != 1 {
            return None;
        }
    }
    Some(answer)
}
