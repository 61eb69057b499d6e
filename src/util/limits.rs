//! Bounds on untrusted input, all far above real use. `docs/promises.md` lists them for users.

pub const NAME_BYTES: usize = 1 << 20;
pub const FILE_NAME_BYTES: usize = 4096;
pub const CODE_BYTES: u64 = 1 << 30;
pub const ROWS_PER_FUNCTION: u64 = 1_000_000;
/// Keeps every count of functions, and of index entries for them, within 32 bits.
pub const FUNCTIONS: usize = 50_000_000;
/// The size of a source map, or of a script that may have one.
pub const SOURCE_MAP_BYTES: u64 = 256 << 20;
pub const SOURCES_PER_MAP: usize = 500_000;
/// Keeps every count of its lines within 32 bits.
pub const V8_LOG_BYTES: u64 = 16 << 30;
/// The sampled code that the image of `--by-function` holds.
pub const IMAGE_CODE_BYTES: usize = 256 << 20;
/// How many forks and execs back a process's inherited code is traced.
pub const ANCESTORS: usize = 256;

/// How deep the calls of an inline tree may nest. HotSpot stops near 100.
pub const INLINE_DEPTH: usize = 256;

/// How long the names of all the calls in an inline tree of `size` bytes may be together.
pub fn inlined_name_bytes(size: u64) -> u64 {
    size.saturating_mul(100)
}

/// How much `compressed` bytes of a recording may expand to. Real 64 KiB stack copies of a tight
/// loop expand over 2,000 times.
pub fn decompressed_bytes(compressed: u64) -> u64 {
    compressed.saturating_mul(10_000).saturating_add(256 << 20)
}

/// How many records they may expand to, as small records cost far more time than their bytes.
pub fn decompressed_records(compressed: u64) -> u64 {
    compressed.saturating_mul(100).saturating_add(4_000_000)
}

/// How large the records of a recording of `size` bytes may get when they are compressed again.
pub fn recompressed_bytes(size: u64) -> u64 {
    size.saturating_mul(100).saturating_add(16 << 20)
}

/// How many bytes of moved functions may be copied, for dumps of `size` bytes in all.
pub fn copied_bytes(size: u64) -> u64 {
    size.saturating_mul(4).saturating_add(256 << 20)
}

/// How many mappings a recording of `size` bytes may hold. Only a compressed one can exceed this:
/// a runtime that keeps changing its pages' protection makes one for every few bytes.
pub fn process_records(size: u64) -> u64 {
    800_000 + size
}

/// How many mappings a fork, an exec or an exit counts as.
pub const PROCESS_WEIGHT: u64 = 4;
