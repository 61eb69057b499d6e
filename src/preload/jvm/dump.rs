//! The jitdump. Each method is appended with one system call, so threads need no lock and a kill
//! loses nothing.

use alloc::format;
use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_long, c_uint, c_void};
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicI32, AtomicU64};

use super::c_string;

const MAGIC: u32 = 0x4A69_5444;
const HEADER_SIZE: u32 = 40;
const LOAD: u32 = 0;
pub const LINES: u32 = 2;

/// `O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC`
const CREATE: c_int = 0o2 | 0o100 | 0o200 | 0o2000 | 0o2000000;
/// `PROT_READ | PROT_EXEC`
const EXECUTABLE: c_int = 1 | 4;
const MAP_PRIVATE: c_int = 2;
const CLOCK_MONOTONIC: c_int = 1;
const CLOSED: c_int = -1;

/// `struct iovec`
#[repr(C)]
struct Part(*const c_void, usize);

unsafe extern "C" {
    /// This library's own ELF header, which the linker names.
    safe static __ehdr_start: [u16; 10];
    safe fn getpid() -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn mkdir(path: *const c_char, mode: c_uint) -> c_int;
    fn mkdtemp(template: *mut c_char) -> *mut c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn writev(file: c_int, parts: *const Part, count: c_int) -> isize;
    fn mmap(
        address: *mut c_void,
        size: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: c_long,
    ) -> *mut c_void;
}

/// In nanoseconds, on the clock of `perf record -k mono`.
pub fn now() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    let [seconds, nanoseconds] = time;
    seconds as u64 * 1_000_000_000 + nanoseconds as u64
}

/// Machine code. Other threads may patch it, so only the kernel reads it.
#[derive(Clone, Copy)]
pub struct Code {
    start: *const c_void,
    pub size: u32,
}

impl Code {
    pub fn new(start: *const c_void, size: i32) -> Option<Self> {
        (size > 0).then_some(Self { start, size: size as u32 })
    }

    pub fn address(self) -> usize {
        self.start.addr()
    }
}

pub struct Dump {
    file: AtomicI32,
    loads: AtomicU64,
}

impl Dump {
    pub const fn new() -> Self {
        Self { file: AtomicI32::new(CLOSED), loads: AtomicU64::new(0) }
    }

    /// Creates the file, and gives the time in its header.
    pub fn begin(&self, folder: &[u8]) -> Option<u64> {
        let file = create(folder)?;
        self.file.store(file, SeqCst);
        let time = now();
        let [.., machine] = __ehdr_start;
        let mut header = Record { bytes: Vec::new(), start: 0 };
        header.u32s(&[MAGIC, 1, HEADER_SIZE, machine.into(), 0, getpid() as u32]);
        header.u64s(&[time, 0]);
        self.append(&header.bytes, Code { start: ptr::null(), size: 0 });
        // SAFETY: a new mapping replaces nothing. It is the marker, by which perf finds the dump.
        unsafe { mmap(ptr::null_mut(), HEADER_SIZE as usize, EXECUTABLE, MAP_PRIVATE, file, 0) };
        Some(time)
    }

    /// Appends a load, after its line record if there is one.
    pub fn add(&self, time: u64, line_record: Vec<u8>, name: &[u8], code: Code) {
        let pid = getpid() as u32;
        let address = code.address() as u64;
        let mut record = Record::begin(line_record, LOAD, time);
        record.u32s(&[pid, pid]);
        record.u64s(&[address, address, code.size.into(), self.loads.fetch_add(1, SeqCst)]);
        record.c_string(name);
        self.append(&record.end(code.size), code);
    }

    /// After a failed write, as on a full disk, the dump ends. A gap in it would go unnoticed.
    fn append(&self, bytes: &[u8], code: Code) {
        let parts =
            [Part(bytes.as_ptr().cast(), bytes.len()), Part(code.start, code.size as usize)];
        // SAFETY: the kernel only reads the parts, and refuses a closed file or a bad address.
        let written = unsafe { writev(self.file.load(SeqCst), parts.as_ptr(), 2) };
        if written as usize != bytes.len() + code.size as usize {
            self.file.store(CLOSED, SeqCst);
        }
    }
}

/// Makes `jit-PID.dump` in the agent's folder, or else in `$JITDUMPDIR`. If there is neither, or
/// the name is taken, it goes in a new private folder.
fn create(mut folder: &[u8]) -> Option<c_int> {
    if folder.is_empty() {
        // SAFETY: the value is used at once, and Java code cannot change the environment.
        folder = unsafe { c_string(getenv(c"JITDUMPDIR".as_ptr())) };
    }
    if folder.is_empty() {
        return create_in_new_folder(b"/tmp");
    }
    // SAFETY: the path ends in a NUL. If the folder is there already, nothing happens.
    unsafe { mkdir([folder, b"\0"].concat().as_ptr().cast(), 0o700) };
    create_in(folder).or_else(|| create_in_new_folder(folder))
}

fn create_in_new_folder(parent: &[u8]) -> Option<c_int> {
    let mut path = [parent, b"/jitinject-XXXXXX\0"].concat();
    // SAFETY: the template ends in a NUL, and only its last letters are changed.
    if unsafe { mkdtemp(path.as_mut_ptr().cast()) }.is_null() {
        return None;
    }
    path.pop();
    create_in(&path)
}

fn create_in(folder: &[u8]) -> Option<c_int> {
    let path = [folder, format!("/jit-{}.dump\0", getpid()).as_bytes()].concat();
    // SAFETY: the path ends in a NUL.
    let file = unsafe { open(path.as_ptr().cast(), CREATE, 0o600 as c_uint) };
    (file >= 0).then_some(file)
}

/// A record that is being added to `bytes`, in this machine's byte order.
pub struct Record {
    pub bytes: Vec<u8>,
    start: usize,
}

impl Record {
    pub fn begin(bytes: Vec<u8>, kind: u32, time: u64) -> Self {
        let mut record = Self { start: bytes.len(), bytes };
        record.u32s(&[kind, 0]);
        record.u64s(&[time]);
        record
    }

    pub fn u32s(&mut self, values: &[u32]) {
        for value in values {
            self.bytes.extend_from_slice(&value.to_ne_bytes());
        }
    }

    pub fn u64s(&mut self, values: &[u64]) {
        for value in values {
            self.bytes.extend_from_slice(&value.to_ne_bytes());
        }
    }

    pub fn c_string(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.bytes.push(0);
    }

    /// Fills in the size, which counts `following` bytes that are written after these.
    pub fn end(mut self, following: u32) -> Vec<u8> {
        let size = (self.bytes.len() - self.start) as u32 + following;
        if let Some(field) = self.bytes.get_mut(self.start + 4..).and_then(<[u8]>::first_chunk_mut)
        {
            *field = size.to_ne_bytes();
        }
        self.bytes
    }
}
