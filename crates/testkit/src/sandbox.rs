//! Seccomp filters like those that users run under. The lists of allowed calls are in `filters/`.

use std::io;
use std::mem::offset_of;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_ulong, seccomp_data, sock_filter};
use syscalls::Sysno;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const DENY: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
const UNKNOWN: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

const NEW_NAMESPACES: libc::c_int = libc::CLONE_NEWNS
    | libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET;

/// The arguments of `personality` that Docker allows. `ADDR_NO_RANDOMIZE` is in none.
const DOCKER_PERSONALITIES: [u32; 5] = [0, 8, 0x2_0000, 0x2_0008, u32::MAX];

/// The capabilities that root keeps in a container, by number. `CAP_SYS_ADMIN` and `CAP_SYS_PTRACE` go.
const DOCKER_CAPABILITIES: [c_ulong; 14] = [0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 27, 29, 31];

#[derive(Clone, Copy, Debug)]
pub enum Sandbox {
    /// Docker's default profile, in which a call that is not allowed fails with `EPERM`.
    /// Its rule on the address families of sockets is left out.
    Docker,
    /// `SystemCallFilter=@system-service` of systemd 252, in which such a call kills the process.
    Systemd,
}

impl Sandbox {
    /// Makes `command` enter the sandbox just before it starts its program.
    pub fn confine(self, command: &mut Command) {
        let mut filter = self.filter();
        let prctl = |option, first: c_ulong, second: c_ulong| {
            // SAFETY: the only pointer that is passed is to a `sock_fprog` which outlives the call.
            let result = unsafe { libc::prctl(option, first, second, 0 as c_ulong, 0 as c_ulong) };
            if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
        };
        let enter = move || {
            if let Self::Docker = self {
                for capability in (0..64).filter(|number| !DOCKER_CAPABILITIES.contains(number)) {
                    // This fails for numbers that are unused, and for an ordinary user, who has none to drop.
                    let _ = prctl(libc::PR_CAPBSET_DROP, capability, 0);
                }
            }
            let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
            prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0)?;
            prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER.into(), &raw const program as c_ulong)
        };
        // SAFETY: `enter` only makes system calls, so it takes no lock in the forked child.
        unsafe { command.pre_exec(enter) };
    }

    fn filter(self) -> Vec<sock_filter> {
        let mut filter = vec![load(offset_of!(seccomp_data, nr))];
        let (own_calls, otherwise) = match self {
            Self::Docker => (include_str!("../filters/docker.txt"), DENY),
            Self::Systemd => (include_str!("../filters/systemd.txt"), libc::SECCOMP_RET_KILL_PROCESS),
        };
        let names =
            include_str!("../filters/both.txt").split_whitespace().chain(own_calls.split_whitespace());
        // Each architecture lacks some of the calls.
        for call in names.filter_map(|name| name.parse::<Sysno>().ok()) {
            filter.extend(when_equal(call.id() as u32, &[verdict(ALLOW)]));
        }
        if let Self::Docker = self {
            let first_argument = load(offset_of!(seccomp_data, args));
            let if_any_namespace = jump(BPF_JSET, NEW_NAMESPACES as u32, 1);
            let clone = [first_argument, if_any_namespace, verdict(DENY), verdict(ALLOW)];
            let mut personality = vec![first_argument];
            for allowed in DOCKER_PERSONALITIES {
                personality.extend(when_equal(allowed, &[verdict(ALLOW)]));
            }
            personality.push(verdict(DENY));
            filter.extend(when_equal(Sysno::clone.id() as u32, &clone));
            filter.extend(when_equal(Sysno::clone3.id() as u32, &[verdict(UNKNOWN)]));
            filter.extend(when_equal(Sysno::personality.id() as u32, &personality));
        }
        filter.push(verdict(otherwise));
        filter
    }
}

fn load(offset: usize) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset as u32 }
}

fn verdict(action: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: action }
}

/// Skips `skipped` instructions unless the loaded word passes `test` against `value`.
fn jump(test: u32, value: u32, skipped: usize) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: 0, jf: skipped as u8, k: value }
}

/// Runs `body`, which must end in a verdict, if the loaded word is `value`.
fn when_equal(value: u32, body: &[sock_filter]) -> Vec<sock_filter> {
    [&[jump(BPF_JEQ, value, body.len())], body].concat()
}
