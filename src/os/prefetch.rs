//! Asks the CPU for bytes that will be read soon. A large dump lies in no cache, and its records
//! are too unevenly spaced for the CPU to foresee.

const CACHE_LINE: usize = 64;

/// Any part that lies outside `bytes` is ignored.
#[inline]
pub fn prefetch(bytes: &[u8], offset: usize, len: usize) {
    let wanted = bytes.get(offset..).unwrap_or_default();
    wanted[..len.min(wanted.len())].iter().step_by(CACHE_LINE).for_each(hint);
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn hint(byte: &u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 has SSE, and a prefetch neither reads nor faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn hint(_: &u8) {}
