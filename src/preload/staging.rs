//! The folder that `record` has put this library in, with the run's settings and its files.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32};

use crate::c::{self, File, O_APPEND, O_CREAT, O_EXCL, O_RDWR, Text};
use crate::protocol::{FILES, NOTES, SWITCHES};

/// `Dl_info`
#[repr(C)]
struct Library {
    path: *const c_char,
    start: *const u8,
    nearest_symbol: [usize; 2],
}

unsafe extern "C" {
    fn dladdr(address: *const c_void, library: *mut Library) -> c_int;
}

static PATH: AtomicPtr<c_char> = AtomicPtr::new(ptr::null_mut());
static ELF_HEADER: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());

/// The process that has a note, which a forked child is not, and that note's number.
static NOTED_PID: AtomicI32 = AtomicI32::new(0);
static NOTE_NUMBER: AtomicU32 = AtomicU32::new(0);

/// Until this has run there is no folder, and so nothing is switched on.
pub fn locate() {
    let mut library = Library { path: ptr::null(), start: ptr::null(), nearest_symbol: [0; 2] };
    // SAFETY: the struct has C's layout.
    if unsafe { dladdr((&raw const PATH).cast(), &mut library) } != 0 {
        PATH.store(library.path.cast_mut(), Relaxed);
        ELF_HEADER.store(library.start.cast_mut(), Relaxed);
    }
}

/// As `LD_PRELOAD` has it.
pub fn library_path() -> Option<&'static CStr> {
    // SAFETY: the loader keeps the name, and never unloads a preloaded library.
    unsafe { c::string(PATH.load(Relaxed)) }
}

/// Up to the end of `e_machine`.
pub fn library_header() -> Option<&'static [u8; 20]> {
    // SAFETY: a library's first segment starts with its header.
    unsafe { ELF_HEADER.load(Relaxed).cast::<[u8; 20]>().as_ref() }
}

/// With a slash at its end.
pub fn root() -> Option<&'static [u8]> {
    let path = library_path()?.to_bytes();
    path.strip_suffix(c::base_name(path))
}

pub fn switch_path(name: &str) -> Option<Text> {
    Text::join(&[root()?, SWITCHES.as_bytes(), b"/", name.as_bytes()])
}

/// Nothing is on for another user, or in a sandbox that hides the folder.
pub fn is_on(name: &str) -> bool {
    switch_path(name).is_some_and(|path| c::exists(path.c_str()))
}

/// Tells `record` about this process. If that fails, the process cannot write its files either.
pub fn note(word: &str) -> Option<()> {
    let file = File::open(note_path(note_number()?)?.c_str(), O_RDWR | O_APPEND)?;
    // With `O_APPEND`, Linux ignores the offset.
    file.write_at(word.as_bytes(), 0).then_some(())
}

/// Where this process's files go.
pub fn folder() -> Option<Text> {
    let number = note_number()?;
    if number == 1 {
        return Text::join(&[root()?, FILES.as_bytes()]);
    }
    let folder = Text::join(&[root()?, FILES.as_bytes(), b"/", Text::number(number)?.bytes()])?;
    c::make_folder(folder.c_str());
    Some(folder)
}

/// Makes the process's note if it has none. A PID comes again after an exec, in a long run, and in
/// each PID namespace.
pub fn note_number() -> Option<u32> {
    if NOTED_PID.load(Relaxed) == c::getpid() {
        return Some(NOTE_NUMBER.load(Relaxed));
    }
    for number in 1..u32::MAX {
        let path = note_path(number)?;
        if File::open(path.c_str(), O_RDWR | O_CREAT | O_EXCL).is_some() {
            NOTE_NUMBER.store(number, Relaxed);
            NOTED_PID.store(c::getpid(), Relaxed);
            return Some(number);
        }
        if !c::exists(path.c_str()) {
            break;
        }
    }
    None
}

pub fn pid() -> Option<Text> {
    Text::number(c::getpid().unsigned_abs())
}

fn note_path(number: u32) -> Option<Text> {
    let (pid, number) = (pid()?, Text::number(number)?);
    Text::join(&[root()?, NOTES.as_bytes(), b"/", pid.bytes(), b".", number.bytes()])
}
