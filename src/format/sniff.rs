//! Tells what kind of file some bytes are.

use super::{jitdump, oprofile, perf_map};
use crate::util::Endian;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Recording,
    Jitdump,
    Oprofile,
    PerfMap,
    Empty,
    /// Something that we do not read, described.
    Other(&'static str),
}

pub const UNKNOWN: FileKind = FileKind::Other("a file of an unknown kind");

pub fn sniff(bytes: &[u8]) -> FileKind {
    const SIGNATURES: [(&[u8], FileKind); 10] = [
        (b"PERFILE2", FileKind::Recording),
        (b"2ELIFREP", FileKind::Recording),
        (b"PERFFILE", FileKind::Other("a recording in the old PERFFILE format")),
        (b"ELIFFREP", FileKind::Other("a recording in the old PERFFILE format")),
        (b"\x7fELF", FileKind::Other("an ELF file")),
        (b"\x1f\x8b", FileKind::Other("a gzip file")),
        (b"\x28\xb5\x2f\xfd", FileKind::Other("a zstd file")),
        (b"\xfd7zXZ", FileKind::Other("an xz file")),
        (b"BZh", FileKind::Other("a bzip2 file")),
        (b"PK\x03\x04", FileKind::Other("a zip file")),
    ];
    let head = &bytes[..bytes.len().min(1 << 16)];
    if let Some((_, kind)) = SIGNATURES.iter().find(|(magic, _)| head.starts_with(magic)) {
        *kind
    } else if head.is_empty() {
        FileKind::Empty
    } else if Endian::of_magic(head, jitdump::MAGIC).is_some() {
        FileKind::Jitdump
    } else if Endian::of_magic(head, oprofile::MAGIC).is_some() {
        FileKind::Oprofile
    } else if head.get(257..262) == Some(b"ustar") {
        FileKind::Other("a tar archive")
    } else if head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff") {
        FileKind::Other("UTF-16 text")
    } else if perf_map::lines(head).any(|line| line.entry.is_some()) {
        FileKind::PerfMap
    } else {
        UNKNOWN
    }
}

impl FileKind {
    pub fn description(self) -> &'static str {
        match self {
            Self::Recording => "a perf recording",
            Self::Jitdump => "a jitdump",
            Self::Oprofile => "an OProfile agent dump",
            Self::PerfMap => "a perf map",
            Self::Empty => "an empty file",
            Self::Other(description) => description,
        }
    }
}
