//! The calls by which runtimes make and write their dumps, maps and logs.

use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::{ptr, slice};

use super::next::{self, Fopen, Open};
use crate::c::{self, O_CLOEXEC, O_CREAT, Text};
use crate::files::{self, Route};
use crate::stream::{self, Key, Stream};

const EOF: c_int = -1;

// C declares `mode` as variadic, which Linux passes in the same way. Without `O_CREAT` it is noise.
#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { open_with(next::open::get(), path, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the caller's own arguments. musl has one function for both.
    unsafe { open_with(next::open64::get().or_else(next::open::get), path, flags, mode) }
}

#[inline]
unsafe fn open_with(open: Option<Open>, path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    let Some(open) = open else { return -1 };
    if files::has_rules()
        && flags & O_CREAT != 0
        // SAFETY: the caller passes a C string.
        && let Some(path) = unsafe { c::string(path) }
        && let Some(route) = files::route(path)
    {
        return open_by_route(open, route, path, flags, mode);
    }
    // SAFETY: the caller's own arguments.
    unsafe { open(path, flags, mode) }
}

#[cold]
fn open_by_route(open: Open, route: Route, path: &CStr, flags: c_int, mode: c_uint) -> c_int {
    let ours = files::our_path(path);
    let (path, flags, mode) = match (&route, &ours) {
        (Route::Copied, _) => (path, flags, mode),
        (_, Some(ours)) => (ours.c_str(), flags | O_CLOEXEC, 0o600),
        (_, None) => return -1,
    };
    // SAFETY: the path is a C string.
    let fd = unsafe { open(path.as_ptr(), flags, mode) };
    if fd >= 0 {
        add_stream(Key::of_descriptor(fd), &route, ours);
    }
    fd
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut c_void {
    // SAFETY: the caller's own arguments.
    unsafe { fopen_with(next::fopen::get(), path, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fopen64(path: *const c_char, mode: *const c_char) -> *mut c_void {
    // SAFETY: the caller's own arguments. musl has one function for both.
    unsafe { fopen_with(next::fopen64::get().or_else(next::fopen::get), path, mode) }
}

#[inline]
unsafe fn fopen_with(
    fopen: Option<Fopen>,
    path: *const c_char,
    mode: *const c_char,
) -> *mut c_void {
    let Some(fopen) = fopen else { return ptr::null_mut() };
    if files::has_rules()
        // SAFETY: the caller passes C strings.
        && let (Some(path), Some(mode)) = unsafe { (c::string(path), c::string(mode)) }
        && !mode.to_bytes().starts_with(b"r")
        && let Some(route @ (Route::Moved | Route::Streamed)) = files::route(path)
    {
        return fopen_ours(fopen, route, path, mode);
    }
    // SAFETY: the caller's own arguments.
    unsafe { fopen(path, mode) }
}

#[cold]
fn fopen_ours(fopen: Fopen, route: Route, path: &CStr, mode: &CStr) -> *mut c_void {
    if let Some(ours) = files::our_path(path)
        && let Some(mode) = Text::join(&[mode.to_bytes(), b"e"])
    {
        // SAFETY: both are C strings.
        let file = unsafe { fopen(ours.c_str().as_ptr(), mode.c_str().as_ptr()) };
        if !file.is_null() {
            add_stream(Key::of_file(file), &route, Some(ours));
            return file;
        }
    }
    // The process has given up its rights. Without a regular file, V8 would log on standard output
    // or abort. Writes to this one fail, which it ignores.
    // SAFETY: both are C strings.
    unsafe { fopen(c"/proc/self/exe".as_ptr(), c"re".as_ptr()) }
}

fn add_stream(key: Key, route: &Route, path: Option<Text>) -> Option<()> {
    match route {
        Route::Moved => None,
        Route::Streamed => stream::add(key, Stream::create(path?, false)?),
        Route::Copied => stream::add(key, Stream::create(path?, true)?),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fdopen(fd: c_int, mode: *const c_char) -> *mut c_void {
    let Some(fdopen) = next::fdopen::get() else { return ptr::null_mut() };
    // SAFETY: the caller's own arguments.
    let file = unsafe { fdopen(fd, mode) };
    if !file.is_null() {
        stream::change_key(Key::of_descriptor(fd), Key::of_file(file));
    }
    file
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fwrite(from: *const u8, size: usize, count: usize, to: *mut c_void) -> usize {
    // SAFETY: only runtimes that write under a lock of their own get streams, and the caller has
    // that byte there.
    unsafe {
        if (size, count) == (1, 1)
            && let Some(stream) = stream::find(Key::of_file(to))
            && stream.try_push(*from)
        {
            return 1;
        }
        write_any(from, size, count, to)
    }
}

#[inline(never)]
unsafe extern "C" fn write_any(
    from: *const u8,
    size: usize,
    count: usize,
    to: *mut c_void,
) -> usize {
    // SAFETY: as in `fwrite`.
    if let Some(stream) = unsafe { stream::find(Key::of_file(to)) }
        && let Some(len @ 1..) = size.checked_mul(count)
    {
        // SAFETY: the caller has that many bytes there.
        stream.write(unsafe { slice::from_raw_parts(from, len) });
        if !stream.is_copy {
            return count;
        }
    }
    // SAFETY: the caller's own arguments.
    next::fwrite::get().map_or(0, |fwrite| unsafe { fwrite(from, size, count, to) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fputc(character: c_int, to: *mut c_void) -> c_int {
    // SAFETY: as in `fwrite`.
    if let Some(stream) = unsafe { stream::find(Key::of_file(to)) } {
        stream.write(&[character as u8]);
        if !stream.is_copy {
            return c_int::from(character as u8);
        }
    }
    // SAFETY: the caller's own arguments.
    next::fputc::get().map_or(EOF, |fputc| unsafe { fputc(character, to) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fclose(file: *mut c_void) -> c_int {
    // SAFETY: nothing may use a `FILE` that is being closed.
    unsafe { stream::close(Key::of_file(file)) };
    // SAFETY: the caller's own argument.
    next::fclose::get().map_or(EOF, |fclose| unsafe { fclose(file) })
}
