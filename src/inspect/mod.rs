//! `jitinject inspect`: what a dump, map or recording holds, and what is wrong with it.

mod recording;
mod records;
mod source;

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::Serialize;

use self::recording::RecordingInspection;
use self::source::SourceInspection;
use crate::error::{Error, ErrorKind, Result};
use crate::format::sniff::{self, FileKind};
use crate::format::{oprofile, perf_map};
use crate::host::{Mapped, is_standard_stream};
use crate::listing::Kind;
use crate::options::Options;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Inspection {
    Source(Box<SourceInspection>),
    Recording(Box<RecordingInspection>),
}

/// Reads `file` and writes nothing. `options` tell where a recording's dumps are looked for.
pub fn inspect(file: &Path, options: &Options) -> Result<Inspection> {
    let recording = || Ok(Inspection::Recording(Box::new(RecordingInspection::of(file, options)?)));
    if is_standard_stream(file) || file.is_dir() {
        return recording();
    }
    let mapped = Mapped::open(file)?;
    let name = file.file_name().unwrap_or_default().as_bytes();
    let is_named_as_map = perf_map::pid_in_name(name).is_some();
    let kind = match sniff::sniff(&mapped) {
        FileKind::Recording => return recording(),
        FileKind::Jitdump => Kind::Jitdump,
        FileKind::Oprofile => Kind::Oprofile,
        FileKind::PerfMap => Kind::PerfMap,
        FileKind::Empty | sniff::UNKNOWN if is_named_as_map => Kind::PerfMap,
        FileKind::Empty if oprofile::pid_in_name(name).is_some() => Kind::Oprofile,
        FileKind::Empty if name.ends_with(b".dump") => Kind::Jitdump,
        other => {
            let expected = "a jitdump, a perf map, an OProfile dump or a recording";
            let cause = format!("is {}, where {expected} was expected", other.description());
            let advice = "check the path, and unpack or convert the file if need be";
            return Err(Error::new(ErrorKind::WrongFormat, file, cause, advice));
        }
    };
    Ok(Inspection::Source(Box::new(SourceInspection::of(mapped, kind)?)))
}

impl Inspection {
    /// For a dump or map, whether it has any fault, mended or not. For a recording, whether a run
    /// would fail `--strict`.
    pub fn has_faults(&self) -> bool {
        match self {
            Self::Source(source) => source.has_faults(),
            Self::Recording(recording) => recording.has_faults(),
        }
    }

    /// `records` lists each record of a dump or map too.
    pub fn write_text(&self, out: &mut dyn Write, records: bool) -> io::Result<()> {
        match self {
            Self::Source(source) => source.write_text(out, records),
            Self::Recording(recording) => recording.write_text(out),
        }
    }

    /// The JSON form.
    pub fn document(&self, records: bool) -> impl Serialize {
        #[derive(Serialize)]
        struct Document<'a> {
            #[serde(flatten)]
            inspection: &'a Inspection,
            #[serde(skip_serializing_if = "Option::is_none")]
            records: Option<records::Records<'a>>,
        }
        let records = match self {
            Self::Source(source) if records => Some(source.records()),
            _ => None,
        };
        Document { inspection: self, records }
    }
}
