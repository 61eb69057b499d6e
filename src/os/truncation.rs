//! Survives a mapped file being cut short.
//!
//! Reading a page that a file no longer has raises SIGBUS. The handler here puts zeros in place
//! of the rest of that mapping and notes the loss, so the run ends with an error and no crash.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{mem, ptr};

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// One guarded mapping. Slots are reused and never freed, so the handler needs no lock.
#[derive(Default)]
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
    cut: AtomicBool,
    next: Option<&'static Slot>,
}

static SLOTS: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());
static FREE_SLOTS: Mutex<Vec<&'static Slot>> = Mutex::new(Vec::new());
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();
static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);

pub struct TruncationGuard(&'static Slot);

impl TruncationGuard {
    pub fn new(mapping: &[u8]) -> Self {
        PREVIOUS_ACTION.get_or_init(install_handler);
        let mut free = FREE_SLOTS.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = free.pop().unwrap_or_else(|| {
            let slot: &Slot = Box::leak(Box::new(Slot { next: first_slot(), ..Slot::default() }));
            SLOTS.store(ptr::from_ref(slot).cast_mut(), SeqCst);
            slot
        });
        slot.cut.store(false, SeqCst);
        slot.start.store(mapping.as_ptr_range().start.addr(), SeqCst);
        slot.end.store(mapping.as_ptr_range().end.addr(), SeqCst);
        Self(slot)
    }

    pub fn was_cut(&self) -> bool {
        self.0.cut.load(SeqCst)
    }
}

impl Drop for TruncationGuard {
    fn drop(&mut self) {
        self.0.end.store(0, SeqCst);
        FREE_SLOTS.lock().unwrap_or_else(PoisonError::into_inner).push(self.0);
    }
}

fn first_slot() -> Option<&'static Slot> {
    // SAFETY: the pointer is null or comes from `Box::leak`.
    unsafe { SLOTS.load(SeqCst).as_ref() }
}

fn install_handler() -> libc::sigaction {
    PAGE_SIZE.store(rustix::param::page_size(), SeqCst);
    // SAFETY: all-zero `sigaction`s are valid, and the handler has the signature SA_SIGINFO needs.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) =
            (mem::zeroed(), mem::zeroed());
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        previous
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`.
    let address = unsafe { (*info).si_addr() }.addr();
    for slot in std::iter::successors(first_slot(), |slot| slot.next) {
        let end = slot.end.load(SeqCst);
        let start = slot.start.load(SeqCst);
        if (start..end).contains(&address) {
            slot.cut.store(true, SeqCst);
            let page = address & !(PAGE_SIZE.load(SeqCst) - 1);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            let at = ptr::without_provenance_mut(page);
            // SAFETY: this replaces only pages of a live read-only mapping of ours.
            if unsafe { libc::mmap(at, end - page, libc::PROT_READ, flags, -1, 0) } == at {
                return;
            }
        }
    }
    // Not ours. The previous handler is called and not put back, since it may recover.
    let (handler, flags) =
        PREVIOUS_ACTION.get().map_or((libc::SIG_DFL, 0), |old| (old.sa_sigaction, old.sa_flags));
    let is_fatal = handler == libc::SIG_DFL;
    // SAFETY: the handler came from the kernel, and its flags tell its signature.
    unsafe {
        match handler {
            // Only a signal that was sent can be ignored. A fault would repeat for ever.
            libc::SIG_IGN if (*info).si_code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            _ if flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Handler>(handler)(signal, info, context)
            }
            _ => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
        // Rust's own handler restores the default action, and counts on the fault to repeat. A
        // signal that was sent does not, so the process would go on unguarded.
        if (*info).si_code <= 0 {
            let mut now: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut now);
            if now.sa_sigaction == libc::SIG_DFL && !is_fatal {
                install_handler();
            }
        }
    }
}
