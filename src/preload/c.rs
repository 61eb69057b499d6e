//! The C functions that the hooks use, and safe forms of them. No call here can reach a hook that
//! would call it again.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::{ptr, slice};

pub const O_RDONLY: c_int = 0;
pub const O_RDWR: c_int = 2;
pub const O_CREAT: c_int = 0o100;
pub const O_EXCL: c_int = 0o200;
pub const O_APPEND: c_int = 0o2000;
pub const O_NONBLOCK: c_int = 0o4000;
pub const O_CLOEXEC: c_int = 0o2000000;
pub const PATH_MAX: usize = 4096;
const AT_FDCWD: c_int = -100;
const SEEK_SET: c_int = 0;
const SEEK_CUR: c_int = 1;
const SEEK_END: c_int = 2;
const PROT_READ: c_int = 1;
const PROT_WRITE: c_int = 2;
const MAP_SHARED: c_int = 1;
const MAP_FAILED: *mut c_void = usize::MAX as *mut c_void;

/// `off_t`
#[cfg(target_env = "musl")]
pub type Offset = i64;
#[cfg(not(target_env = "musl"))]
pub type Offset = core::ffi::c_long;

/// A list that ends with a null pointer, as the arguments and the environment do.
pub type Strings = *const *const c_char;

unsafe extern "C" {
    static mut environ: Strings;
    safe fn __errno_location() -> *mut c_int;
    pub safe fn getpid() -> c_int;
    safe fn lseek(fd: c_int, offset: Offset, whence: c_int) -> Offset;
    fn close(fd: c_int) -> c_int;
    fn openat(folder: c_int, path: *const c_char, flags: c_int, ...) -> c_int;
    fn read(fd: c_int, into: *mut u8, len: usize) -> isize;
    fn pwrite(fd: c_int, from: *const u8, len: usize, at: Offset) -> isize;
    fn readlink(path: *const c_char, into: *mut u8, len: usize) -> isize;
    fn access(path: *const c_char, mode: c_int) -> c_int;
    fn mkdir(path: *const c_char, mode: u32) -> c_int;
    fn unlink(path: *const c_char) -> c_int;
    fn setenv(name: *const c_char, value: *const c_char, replace: c_int) -> c_int;
    fn unsetenv(name: *const c_char) -> c_int;
    fn memmem(text: *const u8, len: usize, part: *const u8, part_len: usize) -> *const u8;
    fn mmap(_: *mut c_void, _: usize, _: c_int, _: c_int, _: c_int, _: Offset) -> *mut c_void;
    fn munmap(start: *mut c_void, len: usize) -> c_int;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    safe fn dlerror() -> *const c_char;
}

/// Runs `work` and puts `errno` back, which the program may be about to read.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the pointer is to this thread's own `errno`.
    let errno = unsafe { *__errno_location() };
    let result = work();
    // SAFETY: as above.
    unsafe { *__errno_location() = errno };
    result
}

/// The first definition of `name` in the process, or null.
pub fn symbol(name: &CStr) -> *mut c_void {
    look_up(ptr::null_mut(), name)
}

/// The definition of `name` that this library's own hides, or null.
pub fn next_symbol(name: &CStr) -> *mut c_void {
    const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
    look_up(RTLD_NEXT, name)
}

fn look_up(library: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: both of the callers' handles are always valid.
    let address = unsafe { dlsym(library, name.as_ptr()) };
    if address.is_null() {
        // The program must not find our error.
        dlerror();
    }
    address
}

/// # Safety
///
/// `text` is null or a C string, which outlives the result.
pub unsafe fn string<'text>(text: *const c_char) -> Option<&'text CStr> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// # Safety
///
/// `list` is null or a list of C strings, which outlives the result.
pub unsafe fn strings<'list>(list: Strings) -> impl Iterator<Item = &'list CStr> {
    let count = if list.is_null() { 0 } else { usize::MAX };
    // SAFETY: the caller's promise, and the walk ends at the first null pointer.
    (0..count).map_while(move |index| unsafe { string(*list.add(index)) })
}

pub fn environment() -> Strings {
    // SAFETY: this copies a pointer, as `getenv` does.
    unsafe { environ }
}

/// Each variable, as `NAME=VALUE`.
pub fn variables() -> impl Iterator<Item = &'static [u8]> {
    // SAFETY: the environment is such a list, and callers keep no entry for longer than a call.
    unsafe { strings(environment()) }.map(CStr::to_bytes)
}

/// What the environment really holds, whatever our `getenv` says.
pub fn variable(name: &[u8]) -> Option<&'static [u8]> {
    variables().find_map(|entry| entry.strip_prefix(name)?.strip_prefix(b"="))
}

/// Only for the time before `main`, when there is one thread.
pub fn set_variable(name: &CStr, value: &CStr) {
    // SAFETY: both are C strings, and are copied.
    unsafe { setenv(name.as_ptr(), value.as_ptr(), 1) };
}

/// As for `set_variable`.
pub fn remove_variable(name: &CStr) {
    // SAFETY: it is a C string.
    unsafe { unsetenv(name.as_ptr()) };
}

pub fn contains(text: &[u8], part: &[u8]) -> bool {
    // SAFETY: the lengths are those of the slices.
    !unsafe { memmem(text.as_ptr(), text.len(), part.as_ptr(), part.len()) }.is_null()
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

pub fn decimal(mut number: u32, buffer: &mut [u8; 10]) -> &[u8] {
    let len = number.checked_ilog10().unwrap_or(0) as usize + 1;
    let digits = buffer.get_mut(..len).unwrap_or_default();
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
    digits
}

/// A C string of our own. Without memory there is none, where a `CString` would abort.
pub struct Text(Vec<u8>);

impl Text {
    pub fn join(parts: &[&[u8]]) -> Option<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(parts.iter().map(|part| part.len()).sum::<usize>() + 1).ok()?;
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        bytes.push(0);
        Some(Self(bytes))
    }

    pub fn number(number: u32) -> Option<Self> {
        Self::join(&[decimal(number, &mut [0; 10])])
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.split_last().map_or(&[], |(_, bytes)| bytes)
    }

    pub fn c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }

    /// For a string that the program keeps.
    pub fn leak(self) -> &'static CStr {
        CStr::from_bytes_until_nul(self.0.leak()).unwrap_or_default()
    }
}

pub fn exists(path: &CStr) -> bool {
    // SAFETY: the path is a C string.
    unsafe { access(path.as_ptr(), 0) == 0 }
}

pub fn is_executable(path: &CStr) -> bool {
    const X_OK: c_int = 1;
    // SAFETY: the path is a C string.
    unsafe { access(path.as_ptr(), X_OK) == 0 }
}

pub fn make_folder(path: &CStr) {
    // SAFETY: the path is a C string.
    unsafe { mkdir(path.as_ptr(), 0o700) };
}

pub fn remove(path: &CStr) {
    // SAFETY: the path is a C string.
    unsafe { unlink(path.as_ptr()) };
}

pub fn link_target(path: &CStr) -> Option<Text> {
    let mut target = [0; PATH_MAX];
    // SAFETY: the length is that of the buffer.
    let len = unsafe { readlink(path.as_ptr(), target.as_mut_ptr(), target.len()) };
    Text::join(&[target.get(..usize::try_from(len).ok()?)?])
}

/// An open file, which no other program inherits.
pub struct File(c_int);

impl File {
    /// A new file is private.
    pub fn open(path: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: the path is a C string.
        let fd = unsafe { openat(AT_FDCWD, path.as_ptr(), flags | O_CLOEXEC, 0o600) };
        if fd < 0 { None } else { Some(Self(fd)) }
    }

    /// Does not wait for a pipe's writer.
    pub fn for_reading(path: &CStr) -> Option<Self> {
        Self::open(path, O_RDONLY | O_NONBLOCK)
    }

    pub fn read<'buffer>(&self, buffer: &'buffer mut [u8]) -> &'buffer [u8] {
        // SAFETY: the length is that of the buffer.
        let len = unsafe { read(self.0, buffer.as_mut_ptr(), buffer.len()) };
        buffer.get(..usize::try_from(len).unwrap_or(0)).unwrap_or_default()
    }

    pub fn read_all(&self) -> Option<Text> {
        let mut bytes = Vec::new();
        let mut buffer = [0; 1024];
        loop {
            let part = self.read(&mut buffer);
            if part.is_empty() {
                return Text::join(&[&bytes]);
            }
            bytes.try_reserve(part.len()).ok()?;
            bytes.extend_from_slice(part);
        }
    }

    /// Whether all of it was written.
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> bool {
        let Ok(offset) = Offset::try_from(offset) else { return false };
        // SAFETY: the length is that of the slice.
        unsafe { pwrite(self.0, bytes.as_ptr(), bytes.len(), offset) == bytes.len() as isize }
    }

    pub fn position(&self) -> Offset {
        lseek(self.0, 0, SEEK_CUR)
    }

    pub fn set_position(&self, position: Offset) {
        lseek(self.0, position, SEEK_SET);
    }

    /// All of it, to read.
    pub fn map(&self) -> Option<Mapping> {
        self.map_with(PROT_READ)
    }

    pub fn map_for_writing(&self) -> Option<Mapping> {
        self.map_with(PROT_READ | PROT_WRITE)
    }

    fn map_with(&self, protection: c_int) -> Option<Mapping> {
        let len = usize::try_from(lseek(self.0, 0, SEEK_END)).ok()?;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mmap(ptr::null_mut(), len, protection, MAP_SHARED, self.0, 0) };
        if start == MAP_FAILED { None } else { Some(Mapping { start: start.cast(), len }) }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { close(self.0) };
    }
}

pub struct Mapping {
    pub start: *mut u8,
    len: usize,
}

impl Mapping {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: that much is mapped for as long as `self` lives.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing borrows it.
        unsafe { munmap(self.start.cast(), self.len) };
    }
}

/// Whether a binary has `text` in it, as it has the names of the switches that it takes.
pub fn file_contains(path: &CStr, text: &[u8]) -> bool {
    let mapping = File::for_reading(path).and_then(|file| file.map());
    mapping.is_some_and(|mapping| contains(mapping.bytes(), text))
}

/// The program's arguments, each followed by a NUL. Only glibc hands them to a constructor.
pub fn command_line() -> Option<Text> {
    File::for_reading(c"/proc/self/cmdline")?.read_all()
}

/// The words of `command_line` after the program's name.
pub fn arguments(command_line: &Text) -> impl Iterator<Item = &[u8]> + Clone {
    command_line.bytes().split(|&byte| byte == 0).skip(1)
}
