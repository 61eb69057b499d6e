//! Frames the merged records as a file or as a pipe.

use super::features;
use super::merge::Merge;
use super::sink::Sink;
use crate::api::setting::OUTPUT;
use crate::api::{Code, Error, ErrorKind, Result, Warning};
use crate::format::perf_data::{Header, drop_stack_copies, kind, write};

/// Whether [`write_like_input`] will go back to the start of the main file.
pub fn needs_seeking(merge: &Merge) -> bool {
    !merge.recording.header.is_pipe && !merge.changes_nothing()
}

/// The attribute of each event, as it describes the samples of the output.
fn attributes(merge: &Merge) -> Vec<Vec<u8>> {
    let header = &merge.recording.header;
    let mut attrs: Vec<Vec<u8>> = header.events.iter().map(|event| event.attr.to_vec()).collect();
    if merge.drops_stack_copies() {
        attrs.iter_mut().for_each(|attr| drop_stack_copies(attr, header.endian));
    }
    attrs
}

fn with_attributes<'a>(header: &Header<'a>, attrs: &'a [Vec<u8>]) -> Header<'a> {
    let mut header = header.clone();
    for (event, attr) in header.events.iter_mut().zip(attrs) {
        event.attr = attr;
    }
    header
}

/// Writes the counterpart of one input file. `part` is 0 for the main one.
pub fn write_like_input(
    merge: &mut Merge,
    part: usize,
    file: &[u8],
    sink: &mut Sink,
) -> Result<()> {
    let attrs = attributes(merge);
    let header = &with_attributes(&merge.recording.header, &attrs);
    if merge.changes_nothing() {
        merge.copy(file, sink)?;
    } else if part > 0 {
        merge.write_parts(&[(part, file)], sink)?;
    } else if header.is_pipe {
        sink.put(&write::pipe_magic(header.endian))?;
        merge.write_parts(&[(part, file)], sink)?;
    } else {
        sink.put(&write::file_head(header, 0, &Vec::new()))?;
        let start = sink.offset();
        merge.write_parts(&[(part, file)], sink)?;
        // perf takes a file without records for one that was never finished.
        if sink.offset() == start {
            sink.put(&write::record(kind::FINISHED_ROUND, &[], header.endian).unwrap_or_default())?;
        }
        let end = sink.offset();
        let features = features::of_output(merge, |offset| merge.moved(offset));
        sink.attempt(|sink| write::file_tail(sink, end, &features, header.endian))?;
        return sink.finish_with_head(&write::file_head(header, end - start, &features));
    }
    sink.finish()
}

/// Writes the whole recording in pipe form, and says what that form has no room for.
pub fn write_pipe(merge: &mut Merge, sink: &mut Sink) -> Result<Vec<Warning>> {
    let recording = merge.recording;
    let attrs = attributes(merge);
    let header = &with_attributes(&recording.header, &attrs);
    let input = recording.input;
    let mut left_out: Vec<String> =
        input.kcore_dir.iter().map(|_| "kcore_dir".to_owned()).collect();
    if header.is_pipe && input.parts.is_empty() {
        write_like_input(merge, 0, &input.main, sink)?;
    } else {
        let mut head = write::pipe_magic(header.endian);
        if !header.is_pipe {
            let records =
                write::header_records(header, &features::of_output(merge, |offset| offset));
            let (records, too_long) = records.ok_or_else(|| {
                let cause =
                    "has more ids for one event, or more tracing data, than pipe form can hold";
                Error::new(
                    ErrorKind::OverLimit,
                    &input.path,
                    cause,
                    &format!("give {OUTPUT} the name of a file"),
                )
            })?;
            head.extend(records);
            left_out.extend(too_long.iter().map(|id| format!("feature section {id}")));
        }
        sink.put(&head)?;
        let parts: Vec<(usize, &[u8])> = input.files().map(|file| &file[..]).enumerate().collect();
        merge.write_parts(&parts, sink)?;
        sink.finish()?;
    }
    let warning = (!left_out.is_empty()).then(|| {
        let cause = format!("left out, as pipe form has no place for it: {}", left_out.join(", "));
        Warning::about(
            Code::FEATURE_DROPPED,
            &input.path,
            &cause,
            "give -o the name of a file to keep it",
        )
    });
    Ok(warning.into_iter().collect())
}
