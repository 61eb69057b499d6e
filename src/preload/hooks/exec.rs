//! Takes this library out of `LD_PRELOAD` for a program that could not load it, as the loader would
//! complain on standard error: one for another machine, or one in a sandbox that hides the file.
//!
//! All of this can run after `vfork`, and so allocates nothing.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;

use super::next::{self, Exec, Spawn};
use crate::c::{self, File, PATH_MAX, Strings};
use crate::staging;

const PRELOAD: &[u8] = b"LD_PRELOAD=";
const ENOSYS: c_int = 38;
/// As much of a `#!` line as Linux reads.
const FIRST_LINE: usize = 256;
/// A longer environment is passed on as it is.
const MOST_VARIABLES: usize = 1024;

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { exec(next::execve::get(), path, false, argv, envp) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { exec(next::execve::get(), path, false, argv, c::environment()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: *const c_char, argv: Strings) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { exec(next::execvpe::get(), name, true, argv, c::environment()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(name: *const c_char, argv: Strings, envp: Strings) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { exec(next::execvpe::get(), name, true, argv, envp) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fexecve(fd: c_int, argv: Strings, envp: Strings) -> c_int {
    let Some(fexecve) = next::fexecve::get() else { return -1 };
    let (mut digits, mut buffer) = ([0; 10], [0; 32]);
    let parts = [b"/proc/self/fd/", c::decimal(fd as u32, &mut digits)];
    let path = join_in(&mut buffer, parts.into_iter()).map_or(ptr::null(), CStr::as_ptr);
    // SAFETY: the caller's own arguments, or an environment like the caller's.
    unsafe { start(path, false, envp, &|envp| fexecve(fd, argv, envp)) }
}

pub(super) unsafe fn exec(
    exec: Option<Exec>,
    program: *const c_char,
    searches: bool,
    argv: Strings,
    envp: Strings,
) -> c_int {
    let Some(exec) = exec else { return -1 };
    // SAFETY: the caller's own arguments, or an environment like the caller's.
    unsafe { start(program, searches, envp, &|envp| exec(program, argv, envp)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_spawn(
    pid: *mut c_int,
    path: *const c_char,
    actions: *const c_void,
    attributes: *const c_void,
    argv: Strings,
    envp: Strings,
) -> c_int {
    let Some(spawn): Option<Spawn> = next::posix_spawn::get() else { return ENOSYS };
    // SAFETY: the caller's own arguments, or an environment like the caller's.
    unsafe { start(path, false, envp, &|envp| spawn(pid, path, actions, attributes, argv, envp)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_spawnp(
    pid: *mut c_int,
    name: *const c_char,
    actions: *const c_void,
    attributes: *const c_void,
    argv: Strings,
    envp: Strings,
) -> c_int {
    let Some(spawn): Option<Spawn> = next::posix_spawnp::get() else { return ENOSYS };
    // SAFETY: the caller's own arguments, or an environment like the caller's.
    unsafe { start(name, true, envp, &|envp| spawn(pid, name, actions, attributes, argv, envp)) }
}

/// `searches` tells whether a name without a slash is looked for on `PATH`.
unsafe fn start(
    program: *const c_char,
    searches: bool,
    envp: Strings,
    run: &dyn Fn(Strings) -> c_int,
) -> c_int {
    // SAFETY: the caller passes a C string.
    let (Some(program), Some(library)) = (unsafe { c::string(program) }, staging::library_path())
    else {
        return run(envp);
    };
    if c::keeping_errno(|| c::exists(library) && !is_foreign(program, searches)) {
        return run(envp);
    }
    // SAFETY: the caller passes an environment.
    unsafe { run_without(library.to_bytes(), envp, run) }.unwrap_or_else(|| run(envp))
}

/// Whether it, or the interpreter in its `#!` line, is of another class or machine than this library.
fn is_foreign(program: &CStr, searches: bool) -> bool {
    let is_on_path = searches && !program.to_bytes().contains(&b'/');
    let file = if is_on_path { open_on_path(program) } else { open_program(program) };
    let Some(file) = file else { return false };
    let mut buffer = [0; FIRST_LINE];
    let start = file.read(&mut buffer);
    match start.strip_prefix(b"#!") {
        Some(line) => open_interpreter(line)
            .is_some_and(|interpreter| is_foreign_header(interpreter.read(&mut [0; 20]))),
        None => is_foreign_header(start),
    }
}

fn is_foreign_header(start: &[u8]) -> bool {
    match (start.first_chunk::<20>(), staging::library_header()) {
        (Some([0x7f, b'E', b'L', b'F', class, .., low, high]), Some([_, _, _, _, ours @ ..])) => {
            !ours.starts_with(&[*class]) || !ours.ends_with(&[*low, *high])
        }
        _ => false,
    }
}

fn open_interpreter(line: &[u8]) -> Option<File> {
    let path = line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty())?;
    open_program(join_in(&mut [0; FIRST_LINE], [path].into_iter())?)
}

/// To open a pipe or a device could have effects, and they are seldom executable.
fn open_program(path: &CStr) -> Option<File> {
    if c::is_executable(path) { File::for_reading(path) } else { None }
}

#[inline(never)]
fn open_on_path(name: &CStr) -> Option<File> {
    let mut buffer = [0; PATH_MAX / 4];
    c::variable(b"PATH")?.split(|&byte| byte == b':').find_map(|folder| {
        open_program(join_in(&mut buffer, [folder, b"/", name.to_bytes()].into_iter())?)
    })
}

/// `None` if it has not run.
#[inline(never)]
unsafe fn run_without(
    library: &[u8],
    envp: Strings,
    run: &dyn Fn(Strings) -> c_int,
) -> Option<c_int> {
    // SAFETY: the caller passes an environment.
    let variables = || unsafe { c::strings(envp) };
    let preloaded = variables().find_map(|variable| variable.to_bytes().strip_prefix(PRELOAD))?;
    let others = preloaded.split(|byte| b": ".contains(byte)).filter(|&path| path != library);
    let mut buffer = [0; PATH_MAX / 4];
    let parts = others.flat_map(|path| [b":", path]).skip(1);
    let preload = join_in(&mut buffer, [PRELOAD].into_iter().chain(parts))?;

    let mut list = [ptr::null(); MOST_VARIABLES + 1];
    let mut places = list.iter_mut().take(MOST_VARIABLES);
    for variable in variables().filter(|variable| !variable.to_bytes().starts_with(PRELOAD)) {
        *places.next()? = variable.as_ptr();
    }
    if preload.to_bytes() != PRELOAD {
        *places.next()? = preload.as_ptr();
    }
    Some(run(list.as_ptr()))
}

fn join_in<'buffer, 'part>(
    buffer: &'buffer mut [u8],
    parts: impl Iterator<Item = &'part [u8]>,
) -> Option<&'buffer CStr> {
    let mut places = buffer.iter_mut();
    for &byte in parts.flatten().chain(&[0]) {
        *places.next()? = byte;
    }
    CStr::from_bytes_until_nul(buffer).ok()
}
