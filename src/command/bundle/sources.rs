//! The source files that JIT code's line tables name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gimli::{AttributeValue, DebugLine, DebugLineOffset, RunTimeEndian};
use object::{Object, ObjectSection};

use crate::os::Mapped;
use crate::resolve::symbols::{kept_in, kept_name};
use crate::util::path_of;

/// A line table can name any file, and nothing but text of a likely size is taken on its word.
const MOST_BYTES: usize = 64 << 20;

/// As far as its line tables can be read.
pub fn named_in(elf: &[u8]) -> BTreeSet<PathBuf> {
    let mut names = BTreeSet::new();
    let Ok(elf) = object::File::parse(elf) else { return names };
    let section = elf.section_by_name(".debug_line").and_then(|section| section.data().ok());
    let endian = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let tables = DebugLine::new(section.unwrap_or_default(), endian);
    let address_size = if elf.is_64() { 8 } else { 4 };
    let mut offset = 0;
    while let Ok(program) = tables.program(DebugLineOffset(offset), address_size, None, None) {
        let header = program.header();
        for file in header.file_names() {
            let folder = match file.directory(header) {
                Some(AttributeValue::String(folder)) => folder.slice(),
                _ => b"",
            };
            // A name in brackets stands for a file that is not known.
            if let AttributeValue::String(name) = file.path_name()
                && !name.is_empty()
                && !name.slice().starts_with(b"[")
            {
                names.insert(path_of(folder).join(path_of(name.slice())));
            }
        }
        offset += usize::from(header.format().initial_length_size()) + header.unit_length();
    }
    names
}

/// A copy that `record` kept for the profile in `profile` is as the file was when it ran, or as its
/// source map has it. A relative name, as the JVM gives, is looked for in `folders` and then the
/// working directory.
pub fn open(name: &Path, folders: &[PathBuf], profile: &Path) -> Option<Mapped> {
    let kept = kept_in(&profile.join("original")).map(|kept| kept.join(kept_name(name)));
    let paths = folders.iter().map(|folder| folder.join(name)).chain([name.to_owned()]);
    kept.into_iter().chain(paths).filter_map(|path| Mapped::open(&path).ok()).find(is_text)
}

fn is_text(file: &Mapped) -> bool {
    (1..=MOST_BYTES).contains(&file.len()) && !file.contains(&0)
}
