//! Asks the CPU for bytes that will be read soon. A large input lies in no cache, and its records
//! are too unevenly spaced for the CPU to foresee.

const CACHE_LINE: usize = 64;

/// Any part that lies outside `items` is ignored.
#[inline]
pub fn prefetch<T>(items: &[T], index: usize, count: usize) {
    let wanted = items.get(index..).unwrap_or_default();
    let step = (CACHE_LINE / size_of::<T>()).max(1);
    wanted[..count.min(wanted.len())].iter().step_by(step).for_each(hint);
}

/// For one who goes from record to record, and is at one of `len` bytes.
#[inline]
pub fn prefetch_after(bytes: &[u8], offset: usize, len: usize) {
    const DISTANCE: usize = 4096;
    // After longer records, what lies that far on is seldom read.
    const SHORT_RECORD: usize = 1024;
    prefetch(bytes, offset + DISTANCE, len.min(SHORT_RECORD));
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn hint<T>(item: &T) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 has SSE, and a prefetch neither reads nor faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(item).cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn hint<T>(_: &T) {}
