//! Tells native binaries from other files that runtimes run code in.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::format::perf_data::feature;
use crate::os::open_regular;
use crate::read::recording::{MappedFile, Recording};

/// Whether `file` is known to be an ELF file: by a build id in the recording, or else by its bytes.
pub fn is_native(recording: &Recording, file: &MappedFile) -> bool {
    let endian = recording.header.endian;
    let table = recording.header.feature(feature::BUILD_ID).unwrap_or_default();
    let mut listed = feature::build_id_entries(table, endian)
        .filter_map(|entry| feature::build_id_entry(entry, endian));
    file.build_id.is_some()
        || listed.any(|(path, _)| path == file.path)
        || starts_as_elf(Path::new(OsStr::from_bytes(&file.path)))
}

fn starts_as_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    open_regular(path).is_ok_and(|mut file| file.read_exact(&mut magic).is_ok())
        && magic == object::elf::ELFMAG
}
