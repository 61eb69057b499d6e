//! Notices a caller who counts on the standard streams, as one can with `perf inject`.
//!
//! Harnesses give every command pipes, and some require silence, so a pipe alone is no evidence.

use std::fs::{File, Metadata};
use std::io;
use std::io::Seek;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::path::Path;

use crate::api::{Code, Warning};
use crate::format::sniff::{FileKind, sniff};
use crate::os;
use crate::os::{file_id, id_at};
use crate::util::shown;

/// Enough to know a recording by.
const START: usize = 16;

/// For a run that reads `input` only by default.
pub fn unread_input(input: &Path) -> Option<Warning> {
    let stream = os::standard_input().ok()?;
    let metadata = stream.metadata().ok()?;
    let is_meant = if metadata.file_type().is_fifo() {
        // perf record takes a while to write its first bytes. Once it is gone, they are there.
        let has_writer = os::has_sibling_writer(file_id(&metadata));
        match os::peek_pipe(stream.as_fd(), START) {
            Ok(start) if !start.is_empty() => sniff(&start) == FileKind::Recording,
            _ => has_writer,
        }
    } else {
        metadata.is_file() && id_at(input) != Some(file_id(&metadata)) && is_recording(&stream)
    };
    let cause = format!("standard input is not read, and the input is {}", shown(input));
    is_meant.then(|| Warning::new(Code::STREAM_IGNORED, &cause, "to read it, add -i -"))
}

/// For a run that writes `output` only by default, and nothing to standard output.
pub fn unwritten_output(output: &Path) -> Option<Warning> {
    let mut stream = os::standard_output().ok()?;
    let metadata = stream.metadata().ok()?;
    let is_meant = if metadata.file_type().is_fifo() {
        os::has_sibling_perf_reading(file_id(&metadata))
    } else {
        let is_new = metadata.len() == 0 && stream.stream_position().is_ok_and(|at| at == 0);
        metadata.is_file() && is_new && !is_log(&metadata)
    };
    let cause = format!("standard output gets nothing, and the output is {}", shown(output));
    is_meant.then(|| Warning::new(Code::STREAM_IGNORED, &cause, "to write to it, add -o -"))
}

fn is_recording(file: &File) -> bool {
    let mut start = [0; START];
    file.read_exact_at(&mut start, 0).is_ok() && sniff(&start) == FileKind::Recording
}

/// Whether standard error goes to the same file, as after `> log 2>&1`.
fn is_log(file: &Metadata) -> bool {
    let errors = io::stderr().as_fd().try_clone_to_owned().map(File::from);
    errors.and_then(|errors| errors.metadata()).is_ok_and(|its| file_id(&its) == file_id(file))
}
