//! The forms of `exec` that take each argument on its own. libc's do not pass through `exec.rs`.
//!
//! Stable Rust cannot define a variadic function. These put the arguments that came in registers
//! just below those on the stack, where all of them make one list.

use core::arch::naked_asm;
use core::ffi::{c_char, c_int};

use super::exec::exec;
use super::next;
use crate::c::{self, Strings};

macro_rules! with_list {
    ($name:ident calls $target:ident) => {
        // SAFETY: it keeps the calling convention. Six words leave the stack as it is aligned at a
        // call, and the return address goes back to its place.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            naked_asm!(
                "pop rax",
                "push r9",
                "push r8",
                "push rcx",
                "push rdx",
                "push rsi",
                "mov rsi, rsp",
                "push rax",
                "call {target}",
                "pop rcx",
                "add rsp, 40",
                "push rcx",
                "ret",
                target = sym $target,
            )
        }
    };
}

with_list!(execl calls by_path);
with_list!(execlp calls by_name);
with_list!(execle calls with_environment);

// These are not `execv` and `execvp` themselves, whose calls another library could take.
unsafe extern "C" fn by_path(path: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { exec(next::execve::get(), path, false, argv, c::environment()) }
}

unsafe extern "C" fn by_name(name: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { exec(next::execvpe::get(), name, true, argv, c::environment()) }
}

unsafe extern "C" fn with_environment(path: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the caller's own arguments, of which the environment follows the null pointer.
    unsafe {
        let envp = *argv.add(c::strings(argv).count() + 1).cast::<Strings>();
        exec(next::execve::get(), path, false, argv, envp)
    }
}
