//! Writes a dump or log so that no end of the process can lose any of it.
//!
//! The newest bytes lie in a small mapped file, the tail, which `record` appends afterwards. That
//! needs no thread, and is also much cheaper than V8's many small writes and flushes.

use alloc::alloc::{Layout, alloc};
use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use core::{mem, ptr, slice};

use crate::c::{self, File, Mapping, O_CREAT, O_RDWR, Offset, Text};
use crate::protocol::{BLOCK, TAIL, TAIL_HEADER};

/// The position that our descriptor is left at. A program can close descriptors that it does not
/// know, and the number may then belong to a file of its own.
const OUR_POSITION: Offset = 0x6a69_7469;

pub struct Stream {
    path: Text,
    file: Option<File>,
    tail: Mapping,
    /// Whether the runtime's own file is to be written too.
    pub is_copy: bool,
    /// After a failed write, and in a forked child, bytes are dropped.
    is_stopped: bool,
}

impl Stream {
    pub fn create(path: Text, is_copy: bool) -> Option<Self> {
        let tail_path = Text::join(&[path.bytes(), TAIL.as_bytes()])?;
        let tail = File::open(tail_path.c_str(), O_RDWR | O_CREAT)?;
        // On a full disk, a write to a hole in a mapped file would raise SIGBUS.
        let zeros = [0; 4096];
        for offset in (0..TAIL_HEADER + BLOCK).step_by(zeros.len()) {
            if !tail.write_at(&zeros, offset as u64) {
                return None;
            }
        }
        let tail = tail.map_for_writing()?;
        let mut stream = Self { path, file: None, tail, is_copy, is_stopped: false };
        stream.file()?;
        Some(stream)
    }

    /// Adds a byte if there is nothing more to do than that. V8 logs each script byte by byte.
    #[inline]
    pub fn try_push(&mut self, byte: u8) -> bool {
        let len = self.len().load(Relaxed);
        let used = (len % BLOCK as u64) as usize;
        if self.is_stopped || self.is_copy || used + 1 == BLOCK {
            return false;
        }
        // SAFETY: the place is within the block, which is mapped after the header.
        unsafe { self.block().add(used).write(byte) };
        self.len().store(len + 1, Release);
        true
    }

    #[inline]
    pub fn write(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_stopped {
            let len = self.len().load(Relaxed);
            let used = (len % BLOCK as u64) as usize;
            let (part, rest) = bytes.split_at(bytes.len().min(BLOCK - used));
            // SAFETY: the part ends within the block, which is mapped after the header.
            unsafe { self.block().add(used).copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            if used + part.len() == BLOCK && !self.save(len - used as u64, BLOCK) {
                self.is_stopped = true;
                return;
            }
            self.len().store(len + part.len() as u64, Release);
            bytes = rest;
        }
    }

    fn len(&self) -> &AtomicU64 {
        // SAFETY: the mapping starts with it, at a page's start.
        unsafe { AtomicU64::from_ptr(self.tail.start.cast()) }
    }

    fn block(&self) -> *mut u8 {
        self.tail.start.wrapping_add(TAIL_HEADER)
    }

    /// Writes the first `len` bytes of the block to the file.
    #[cold]
    fn save(&mut self, offset: u64, len: usize) -> bool {
        // SAFETY: `len` is at most `BLOCK`.
        let bytes = unsafe { slice::from_raw_parts(self.block(), len) };
        c::keeping_errno(|| self.file().is_some_and(|file| file.write_at(bytes, offset)))
    }

    /// It stays open, as the process may give up the right to open it.
    fn file(&mut self) -> Option<&File> {
        self.forget_lost_file();
        if self.file.is_none() {
            let file = File::open(self.path.c_str(), O_RDWR | O_CREAT)?;
            file.set_position(OUR_POSITION);
            self.file = Some(file);
        }
        self.file.as_ref()
    }

    fn forget_lost_file(&mut self) {
        mem::forget(self.file.take_if(|file| file.position() != OUR_POSITION));
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let len = self.len().load(Relaxed);
        let used = len % BLOCK as u64;
        if !self.is_stopped
            && self.save(len - used, used as usize)
            && let Some(tail_path) = Text::join(&[self.path.bytes(), TAIL.as_bytes()])
        {
            c::remove(tail_path.c_str());
        }
        self.forget_lost_file();
    }
}

/// What a runtime writes a stream through: a `FILE`, or a descriptor that will become one.
#[derive(Clone, Copy)]
pub struct Key(usize);

impl Key {
    const FREE: usize = 0;

    pub fn of_file(file: *mut c_void) -> Self {
        Self(file as usize)
    }

    /// It is odd, which no `FILE`'s address is.
    pub fn of_descriptor(fd: c_int) -> Self {
        Self((fd as usize) << 1 | 1)
    }
}

struct Slot {
    key: AtomicUsize,
    stream: AtomicPtr<Stream>,
}

/// V8 has a log for each worker. Any beyond these is written by libc.
static SLOTS: [Slot; 256] =
    [const { Slot { key: AtomicUsize::new(Key::FREE), stream: AtomicPtr::new(ptr::null_mut()) } };
        256];
/// How many were ever used at once.
static USED: AtomicUsize = AtomicUsize::new(0);

#[inline]
fn slot_of(key: Key) -> Option<&'static Slot> {
    SLOTS.iter().take(USED.load(Acquire)).find(|slot| slot.key.load(Acquire) == key.0)
}

pub fn add(key: Key, stream: Stream) -> Option<()> {
    let is_won =
        |slot: &Slot| slot.key.compare_exchange(Key::FREE, key.0, Acquire, Relaxed).is_ok();
    let index = SLOTS.iter().position(is_won)?;
    // SAFETY: a `Stream` has a size.
    let place = unsafe { alloc(Layout::new::<Stream>()) }.cast::<Stream>();
    if !place.is_null() {
        // SAFETY: the place is new, and made for it.
        unsafe { place.write(stream) };
    }
    SLOTS.get(index)?.stream.store(place, Release);
    if USED.fetch_max(index + 1, Release) == 0 {
        stop_in_forked_children();
    }
    Some(())
}

pub fn change_key(old: Key, new: Key) {
    if let Some(slot) = slot_of(old) {
        slot.key.store(new.0, Release);
    }
}

/// # Safety
///
/// No other thread uses the key's stream meanwhile.
#[inline]
pub unsafe fn find(key: Key) -> Option<&'static mut Stream> {
    // SAFETY: the pointer is null or from `add`, and the caller has the only use of it.
    unsafe { slot_of(key)?.stream.load(Acquire).as_mut() }
}

/// # Safety
///
/// As for `find`.
pub unsafe fn close(key: Key) {
    let Some(slot) = slot_of(key) else { return };
    let stream = slot.stream.swap(ptr::null_mut(), Acquire);
    slot.key.store(Key::FREE, Release);
    if !stream.is_null() {
        // SAFETY: `add` allocated it as a `Box` would, and no slot has it any more.
        c::keeping_errno(|| drop(unsafe { Box::from_raw(stream) }));
    }
}

/// A child shares the tail, and its functions are not the parent's.
fn stop_in_forked_children() {
    type Handler = Option<extern "C" fn()>;
    extern "C" fn stop_all() {
        for slot in &SLOTS {
            // SAFETY: the pointer is null or from `add`, and a new child has one thread.
            if let Some(stream) = unsafe { slot.stream.load(Acquire).as_mut() } {
                stream.is_stopped = true;
            }
        }
    }

    // glibc has only the first, whose last argument musl's ignores.
    let mut register = c::symbol(c"__register_atfork");
    if register.is_null() {
        register = c::symbol(c"pthread_atfork");
    }
    // SAFETY: it is null or a function that takes these arguments.
    let register: Option<extern "C" fn(Handler, Handler, Handler, *const c_void) -> c_int> =
        unsafe { mem::transmute(register) };
    if let Some(register) = register {
        register(None, None, Some(stop_all), ptr::null());
    }
}
