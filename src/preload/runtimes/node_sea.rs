//! Node's single executable applications, which carry their program in an ELF note.

use core::ffi::{c_char, c_int, c_void};
use core::slice;

const PT_NOTE: u32 = 4;
const NOTE_NAME: &[u8] = b"NODE_SEA_BLOB";
/// Of `SeaFlags`, which follow the blob's magic number.
const USES_SNAPSHOT_OR_CODE_CACHE: u32 = 0b110;

/// `Elf64_Phdr`
#[repr(C)]
struct ProgramHeader {
    kind: u32,
    flags: u32,
    offset: u64,
    address: u64,
    physical_address: u64,
    file_size: u64,
    memory_size: u64,
    alignment: u64,
}

/// The start of `dl_phdr_info`.
#[repr(C)]
struct Object {
    bias: usize,
    name: *const c_char,
    headers: *const ProgramHeader,
    header_count: u16,
}

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Object, usize, &mut bool) -> c_int,
        found: *mut c_void,
    ) -> c_int;
}

/// Whether this program is one, with a snapshot or a code cache in it.
pub fn has_compiled_code() -> bool {
    let mut found = false;
    if cfg!(target_pointer_width = "64") {
        // SAFETY: `visit` takes the pointer for what it is.
        unsafe { dl_iterate_phdr(visit, (&raw mut found).cast()) };
    }
    found
}

/// The program comes first, and a result of 1 ends the walk.
extern "C" fn visit(program: &Object, _: usize, found: &mut bool) -> c_int {
    // SAFETY: the loader's own table, in the layout of a 64-bit process.
    let headers = unsafe { slice::from_raw_parts(program.headers, program.header_count.into()) };
    for header in headers.iter().filter(|header| header.kind == PT_NOTE) {
        let start = program.bias.wrapping_add(header.address as usize) as *const u8;
        // SAFETY: a program's notes are mapped, as Node's own search for this one assumes.
        let notes = unsafe { slice::from_raw_parts(start, header.file_size as usize) };
        *found |= blob_flags(notes).is_some_and(|flags| flags & USES_SNAPSHOT_OR_CODE_CACHE != 0);
    }
    1
}

fn blob_flags(mut notes: &[u8]) -> Option<u32> {
    loop {
        let [name_len, len] = [word(notes, 0)?, word(notes, 1)?].map(|len| len as usize);
        let (name, rest) = notes.get(12..)?.split_at_checked(name_len.next_multiple_of(4))?;
        if name.starts_with(NOTE_NAME) {
            return word(rest, 1);
        }
        notes = rest.get(len.next_multiple_of(4)..)?;
    }
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(4 * index..)?.first_chunk()?))
}
