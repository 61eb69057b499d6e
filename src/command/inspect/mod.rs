//! `jitinject inspect`: what a dump, map or recording holds, and what is wrong with it.

mod jit_file;
mod recording;
mod records;

use std::io;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use serde::Serialize;

use self::jit_file::JitFileInspection;
use self::recording::RecordingInspection;
use crate::api::{Error, ErrorKind, Options, Result};
use crate::format::sniff::FileKind;
use crate::format::{oprofile, perf_map, sniff};
use crate::os::{Mapped, PathKind};
use crate::read::jit_file::Format;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Inspection {
    JitFile(Box<JitFileInspection>),
    Recording(Box<RecordingInspection>),
}

/// Reads the input of `options` and writes nothing. They also tell where a recording's dumps are looked for.
pub fn inspect(options: &Options) -> Result<Inspection> {
    let file = &options.input;
    let recording = || Ok(Inspection::Recording(Box::new(RecordingInspection::of(options)?)));
    let kind = PathKind::of(file);
    let is_stream = matches!(kind, PathKind::Fifo | PathKind::Descriptor) && !file.is_file();
    if kind == PathKind::Standard || is_stream || file.is_dir() {
        return recording();
    }
    let mapped = Mapped::open(file)?;
    let name = file.file_name().unwrap_or_default().as_bytes();
    let is_named_as_map = perf_map::pid_in_name(name).is_some();
    let kind = match sniff::sniff(&mapped) {
        FileKind::Recording => return recording(),
        FileKind::Jitdump => Format::Jitdump,
        FileKind::Oprofile => Format::Oprofile,
        FileKind::PerfMap => Format::PerfMap,
        FileKind::Empty | sniff::UNKNOWN if is_named_as_map => Format::PerfMap,
        FileKind::Empty if oprofile::pid_in_name(name).is_some() => Format::Oprofile,
        FileKind::Empty if name.ends_with(b".dump") => Format::Jitdump,
        other => {
            let expected = "a jitdump, a perf map, an OProfile dump or a recording";
            let cause = format!("is {}, where {expected} was expected", other.description());
            let advice = "check the path, and unpack or convert the file if need be";
            return Err(Error::new(ErrorKind::WrongFormat, file, &cause, advice));
        }
    };
    Ok(Inspection::JitFile(Box::new(JitFileInspection::of(mapped, kind)?)))
}

impl Inspection {
    /// For a dump or map, whether it has any fault, mended or not. For a recording, whether a run
    /// would fail `--strict`.
    pub fn has_faults(&self) -> bool {
        match self {
            Self::JitFile(file) => file.has_faults(),
            Self::Recording(recording) => recording.has_faults(),
        }
    }

    /// `records` lists each record of a dump or map too.
    pub fn write_text(&self, out: &mut dyn Write, records: bool) -> io::Result<()> {
        match self {
            Self::JitFile(file) => file.write_text(out, records),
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
            Self::JitFile(file) if records => Some(file.records()),
            _ => None,
        };
        Document { inspection: self, records }
    }
}
