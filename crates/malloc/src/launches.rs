//! The functions that run another program. Under `tidemark leaks` or `check`, that program is checked too,
//! whatever environment it is given. Otherwise they only pass their arguments on.

use core::ffi::{c_char, c_int, c_void};

use libc::{AT_FDCWD, FILE, pid_t};

use crate::collector::{tidemark_launch, tidemark_restore_environment};
use crate::terms::{Launch, LaunchKind, Lookup, Strings};
use crate::waits::replace;
use crate::{next, signals};

unsafe extern "C" {
    static mut environ: Strings;
}

const HERE: Lookup = Lookup::Directory(AT_FDCWD);

/// Has the collector call `start` with the environment to use. It returns a new process's ID, or -1.
unsafe fn launch<F: FnMut(Strings) -> pid_t + Copy>(launch: Launch, mut start: F) {
    unsafe extern "C-unwind" fn call<F: FnMut(Strings) -> pid_t>(
        start: *mut c_void,
        environment: Strings,
    ) -> pid_t {
        // SAFETY: the collector hands back the pointer that it was given, while the closure lives.
        unsafe { (*start.cast::<F>())(environment) }
    }
    // SAFETY: the program's pointers are as `execve` needs them, and `call` suits the closure.
    unsafe { tidemark_launch(&launch, call::<F>, (&raw mut start).cast()) }
}

/// Returns only if the call failed.
unsafe fn exec(
    file: *const c_char,
    lookup: Lookup,
    arguments: Strings,
    environment: Strings,
    call: impl FnMut(Strings) -> c_int + Copy,
) -> c_int {
    // The timer that would bring the signal back does not survive the call.
    signals::die_if_put_off();
    // SAFETY: the caller passes on the program's own arguments.
    unsafe { launch(Launch { kind: LaunchKind::Exec, file, lookup, arguments, environment }, call) };
    -1
}

pub unsafe fn exec_path(path: *const c_char, arguments: Strings, environment: Strings) -> c_int {
    // SAFETY: the caller passes on the program's own arguments.
    unsafe { exec(path, HERE, arguments, environment, move |it| next::execve(path, arguments, it)) }
}

unsafe fn exec_searching(file: *const c_char, arguments: Strings, environment: Strings) -> c_int {
    // SAFETY: the caller passes on the program's own arguments.
    unsafe {
        exec(file, Lookup::SearchPath, arguments, environment, move |it| next::execvpe(file, arguments, it))
    }
}

/// `call` takes the place for the ID and the environment, and returns an error number.
unsafe fn spawn(
    out: *mut pid_t,
    file: *const c_char,
    lookup: Lookup,
    [arguments, environment]: [Strings; 2],
    call: impl Fn(*mut pid_t, Strings) -> c_int + Copy,
) -> c_int {
    let (mut own_place, mut error) = (0, 0);
    let (process, result) = (if out.is_null() { &raw mut own_place } else { out }, &raw mut error);
    // SAFETY: both places are writable until the call has returned.
    unsafe {
        launch(
            Launch { kind: LaunchKind::Spawn, file, lookup, arguments, environment },
            move |environment| {
                *result = call(process, environment);
                if *result == 0 { *process } else { -1 }
            },
        );
    }
    error
}

replace! {
    fn execve(path: *const c_char, arguments: Strings, environment: Strings) -> c_int {
        exec_path(path, arguments, environment)
    }

    fn execv(path: *const c_char, arguments: Strings) -> c_int {
        exec_path(path, arguments, environ)
    }

    fn execvpe(file: *const c_char, arguments: Strings, environment: Strings) -> c_int {
        exec_searching(file, arguments, environment)
    }

    fn execvp(file: *const c_char, arguments: Strings) -> c_int {
        exec_searching(file, arguments, environ)
    }

    fn fexecve(file: c_int, arguments: Strings, environment: Strings) -> c_int {
        let call = move |it| next::fexecve(file, arguments, it);
        exec(c"".as_ptr(), Lookup::Directory(file), arguments, environment, call)
    }

    fn execveat(at: c_int, path: *const c_char, arguments: Strings, environment: Strings, flags: c_int) -> c_int {
        let call = move |it| next::execveat(at, path, arguments, it, flags);
        exec(path, Lookup::Directory(at), arguments, environment, call)
    }

    fn posix_spawn(
        out: *mut pid_t, path: *const c_char, actions: *const c_void, attributes: *const c_void,
        arguments: Strings, environment: Strings
    ) -> c_int {
        let call = move |out, it| next::posix_spawn(out, path, actions, attributes, arguments, it);
        spawn(out, path, HERE, [arguments, environment], call)
    }

    fn posix_spawnp(
        out: *mut pid_t, file: *const c_char, actions: *const c_void, attributes: *const c_void,
        arguments: Strings, environment: Strings
    ) -> c_int {
        let call = move |out, it| next::posix_spawnp(out, file, actions, attributes, arguments, it);
        spawn(out, file, Lookup::SearchPath, [arguments, environment], call)
    }

    fn system(command: *const c_char) -> c_int {
        tidemark_restore_environment();
        next::system(command)
    }

    fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE {
        tidemark_restore_environment();
        next::popen(command, mode)
    }
}

/// Exports `$name(first, ...)` as a call of `$target(first, list)`, since stable Rust cannot define a variadic
/// function. The arguments in registers are stored just below those on the stack, which makes one list of all.
macro_rules! export_with_list {
    ($($name:ident => $target:ident;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name() {
            core::arch::naked_asm!(
                #[cfg(target_arch = "x86_64")]
                ".cfi_startproc; pop rax; push r9; push r8; push rcx; push rdx; push rsi; mov rsi, rsp; push rax
                 .cfi_def_cfa_offset 48; .cfi_offset rip, -48; call {target}
                 pop rcx; add rsp, 40; push rcx; .cfi_def_cfa_offset 8; .cfi_offset rip, -8; ret; .cfi_endproc",
                #[cfg(target_arch = "aarch64")]
                ".cfi_startproc; stp x30, x1, [sp, -64]!; .cfi_def_cfa_offset 64; .cfi_offset x30, -64
                 stp x2, x3, [sp, 16]; stp x4, x5, [sp, 32]; stp x6, x7, [sp, 48]; add x1, sp, 8; bl {target}
                 ldr x30, [sp], 64; .cfi_def_cfa_offset 0; .cfi_restore x30; ret; .cfi_endproc",
                target = sym $target,
            )
        }
    )*};
}

export_with_list! {
    execl => exec_list;
    execlp => exec_list_searching;
    execle => exec_list_with_environment;
}

unsafe extern "C-unwind" fn exec_list(path: *const c_char, list: Strings) -> c_int {
    // SAFETY: the program ends the list with null.
    unsafe { exec_path(path, list, environ) }
}

unsafe extern "C-unwind" fn exec_list_searching(file: *const c_char, list: Strings) -> c_int {
    // SAFETY: the program ends the list with null.
    unsafe { exec_searching(file, list, environ) }
}

unsafe extern "C-unwind" fn exec_list_with_environment(path: *const c_char, list: Strings) -> c_int {
    // SAFETY: the program ends the list with null, and passes the environment after that.
    unsafe {
        let mut end = list;
        while !end.read().is_null() {
            end = end.add(1);
        }
        exec_path(path, list, end.add(1).read().cast())
    }
}
