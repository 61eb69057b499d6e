//! Recordings that other projects made, judged by perf and by the linux-perf-data crate.

use std::fs::{self, File};
use std::io::Cursor;
use std::path::{Path, PathBuf};

use linux_perf_data::{PerfFileReader, PerfFileRecord};

use crate::support::*;

const AUX_INDEX: u32 = 18;
const GRAFTED: &str = "grafted_function";

/// Each recording, alone in a folder as `perf.data`.
fn recordings() -> Vec<(String, Scratch)> {
    let outside = outside();
    let mut found = Vec::new();
    for name in outside.files() {
        let (bytes, scratch) = (outside.read(&name), Scratch::new());
        scratch.write("perf.data", &bytes);
        if bytes.starts_with(b"PERFILE2") {
            found.push((name, scratch));
        } else if bytes.starts_with(b"PERFFILE") {
            assert!(scratch.run(&[]).exits(1).stderr.contains("PERFFILE"));
        }
    }
    assert!(found.len() >= 24);
    found
}

/// What a reader makes of a recording.
#[derive(Debug, PartialEq)]
struct Reading {
    facts: Vec<String>,
    samples: Vec<String>,
}

fn read_by_crate(path: &Path) -> Option<Reading> {
    let bytes = fs::read(path).unwrap();
    let parse =
        if bytes[8] == 16 { PerfFileReader::parse_pipe } else { PerfFileReader::parse_file };
    let PerfFileReader { mut perf_file, mut record_iter } = parse(Cursor::new(bytes)).ok()?;
    let mut samples = Vec::new();
    while let Some(record) = record_iter.next_record(&mut perf_file).ok()? {
        if let PerfFileRecord::EventRecord { attr_index, record } = record
            && record.record_type.0 == kind::SAMPLE
        {
            samples.push(format!(
                "{attr_index} {} {}",
                record.misc,
                blake3::hash(&record.data.as_slice())
            ));
        }
    }
    samples.sort();
    let file = &perf_file;
    let texts =
        [file.hostname(), file.os_release(), file.perf_version(), file.arch(), file.cpu_desc()];
    let mut facts: Vec<String> =
        texts.into_iter().map(|text| format!("{:?}", text.ok().flatten())).collect();
    facts.push(format!("{:?} {:?} {:?}", file.cmdline(), file.nr_cpus(), file.total_mem()));
    facts.extend(file.event_attributes().iter().map(|event| format!("{:?}", event.attr)));
    Some(Reading { facts, samples })
}

/// Pipe form goes in on standard input, as perf reads aux trace in it no other way.
fn ask(perf: &Perf, path: &Path, args: &[&str]) -> Run {
    let scratch = Scratch::new();
    let mut command = perf.command(&scratch);
    command.args(args).args(["-f", "-i"]);
    if fs::read(path).unwrap()[8] == 16 {
        command.arg("-").stdin(File::open(path).unwrap());
    } else {
        command.arg(path);
    }
    Run::of(&mut command)
}

fn read_by_perf(perf: &Perf, path: &Path) -> Option<Reading> {
    let script =
        ask(perf, path, &["script", "--ns", "-G", "--no-itrace", "-F", "event,tid,time,ip"]);
    if !script.status.success() || script.stderr.contains("failed to process") {
        return None;
    }
    let header = ask(perf, path, &["report", "--header-only", "-I"]).stdout;
    let is_about_layout = |line: &&str| {
        ["captured on", "data offset", "data size", "feat offset"]
            .iter()
            .any(|word| line.contains(word))
    };
    let facts = header.lines().filter(|line| !is_about_layout(line)).map(str::to_owned).collect();
    Some(Reading { facts, samples: script.stdout.lines().map(str::to_owned).collect() })
}

/// Compares both readers' views of two recordings, and counts the views: the crate's, and perf's.
fn compare(
    name: &str,
    input: &Path,
    output: &Path,
    is_same_form: bool,
    views: &mut (usize, usize),
) {
    // The crate does not skip the payload of a pipe's tracing data.
    let is_for_crate = PerfData::read(output).of_kind(kind::TRACING_DATA).is_empty();
    if let Some(before) = read_by_crate(input).filter(|_| is_for_crate) {
        let after = read_by_crate(output)
            .unwrap_or_else(|| panic!("{name}: the crate cannot read the output"));
        assert_eq!(after.facts, before.facts, "{name}, by the crate");
        assert!(after.samples == before.samples, "{name}, by the crate");
        views.0 += 1;
    }
    // Even in its own pipes, perf 6.1 loses its place at aux trace, and so does `perf script`
    // unless it decodes the trace.
    if !is_same_form && !PerfData::read(output).of_kind(kind::AUXTRACE).is_empty() {
        for perf in perfs().iter().filter(|perf| perf.version >= (6, 12)) {
            let count = |path| {
                let stats = ask(perf, path, &["report", "--stats"]).stdout;
                stats
                    .lines()
                    .find(|line| line.contains("SAMPLE events"))?
                    .split_whitespace()
                    .nth(2)
                    .map(str::to_owned)
            };
            assert_eq!(count(output), count(input), "{name}, by {perf:?}");
        }
        return;
    }
    let mut perfs = perfs().iter().filter(|perf| !perf.uses_libdw).peekable();
    while let Some(perf) = perfs.next() {
        let Some(mut before) = read_by_perf(perf, input) else { continue };
        let mut after = read_by_perf(perf, output)
            .unwrap_or_else(|| panic!("{name}: {perf:?} cannot read the output"));
        if !is_same_form {
            // Of the rest, perf words some differently for a pipe, and in a file it gives up
            // at an empty section. The sections themselves are compared instead.
            let shared = ["# hostname", "# os release", "# perf version", "# arch", "# nrcpus"];
            for reading in [&mut before, &mut after] {
                reading.facts.retain(|line| {
                    shared.iter().any(|start| line.starts_with(start))
                        && !line.trim_end().ends_with(':')
                });
            }
        }
        assert_eq!(after.facts, before.facts, "{name}, by {perf:?}");
        assert!(after.samples == before.samples, "{name}, by {perf:?}");
        views.1 += usize::from(perfs.peek().is_none());
    }
}

#[track_caller]
fn assert_widely_read(recordings: usize, views: (usize, usize)) {
    eprintln!("of {recordings} recordings, the crate read {} and perf {}", views.0, views.1);
    assert!(
        views.0 >= recordings * 3 / 4 && (perf_if_any().is_none() || views.1 >= recordings / 2)
    );
}

#[test]
fn without_jit_code_they_come_out_as_they_went_in() {
    for (name, scratch) in recordings() {
        let injected = scratch.inject(&[]);
        assert!(
            !injected.warnings().contains(&"recording-truncated"),
            "{name}: {}",
            injected.stderr
        );
        assert!(scratch.read("perf.data.jitted") == scratch.read("perf.data"), "{name}");
        assert_eq!(injected.json["samples"]["total"], injected.data().samples().len(), "{name}");
    }
}

#[test]
fn in_pipe_form_they_keep_their_samples_and_facts() {
    let (recordings, mut views) = (recordings(), (0, 0));
    for (name, scratch) in &recordings {
        super::to_standard_output(scratch, "perf.data");
        let (input, output) = (scratch.path("perf.data"), scratch.path("piped.data"));
        let (before, after) = (PerfData::read(&input), PerfData::read(&output));
        assert!(
            after.added_to(&before).iter().all(|record| record.kind > kind::HEADER_ATTR),
            "{name}"
        );
        for (id, section) in &before.features {
            let has_no_record = [1, 2, AUX_INDEX].contains(id) || *id >= 128 || section.is_empty();
            assert!(
                has_no_record || after.features.get(id) == Some(section),
                "{name}: feature {id}"
            );
        }
        compare(name, &input, &output, false, &mut views);
    }
    assert_widely_read(recordings.len(), views);
}

#[test]
fn with_a_dump_grafted_on_they_gain_only_its_mappings() {
    let (recordings, mut views) = (recordings(), (0, 0));
    for (name, scratch) in &recordings {
        let (input, has_sample) = graft(scratch);
        let injected = scratch.inject(&[]);
        let (before, after) = (PerfData::read(&input), injected.data());
        let added = after.added_to(&before);
        assert!(!added.is_empty(), "{name}: {}", injected.stderr);
        assert!(
            added
                .iter()
                .all(|record| record.kind == kind::MMAP2 && after.mapping(record).pid == PID),
            "{name}"
        );
        assert_eq!(
            (after.form, after.compression, &after.events),
            (before.form, before.compression, &before.events)
        );
        for (id, section) in before.features.iter().filter(|(id, _)| **id != AUX_INDEX) {
            assert!(after.features[id] == *section, "{name}: feature {id}");
        }
        assert!(indexed_buffers(&injected.output) == indexed_buffers(&input), "{name}");
        compare(name, &input, &injected.output, true, &mut views);

        let Some(perf) = perfs().iter().rfind(|perf| read_by_perf(perf, &input).is_some()) else {
            continue;
        };
        let names =
            ask(perf, &injected.output, &["script", "-G", "--no-itrace", "-F", "ip,sym"]).stdout;
        assert_eq!(names.contains(GRAFTED), has_sample, "{name}");
        if !before.of_kind(kind::AUXTRACE).is_empty() {
            let decoded =
                |path| ask(perf, path, &["script", "--itrace=e", "-F", "tid,time"]).stdout;
            assert!(decoded(&injected.output) == decoded(&input), "{name}");
        }
    }
    assert_widely_read(recordings.len(), views);
}

fn number(bytes: &[u8], at: usize) -> usize {
    Endian::Little.u64(bytes, at) as usize
}

/// Where a file's aux index holds offsets. perf puts a count before them, and simpleperf none.
fn aux_index_slots(bytes: &[u8]) -> Vec<usize> {
    if bytes[8] == 16 || number(bytes, 72) >> AUX_INDEX & 1 == 0 {
        return Vec::new();
    }
    let entry = number(bytes, 40)
        + number(bytes, 48)
        + 16 * (number(bytes, 72) % (1 << AUX_INDEX)).count_ones() as usize;
    let (start, size) = (number(bytes, entry), number(bytes, entry + 8));
    (start + size % 16..start + size).step_by(16).collect()
}

/// The start of the record that each entry of the aux index leads to.
fn indexed_buffers(path: &Path) -> Vec<Vec<u8>> {
    let bytes = fs::read(path).unwrap();
    let buffers: Vec<_> = aux_index_slots(&bytes)
        .into_iter()
        .map(|slot| bytes[number(&bytes, slot)..][..64].to_vec())
        .collect();
    assert!(buffers.iter().all(|record| Endian::Little.u32(record, 0) == kind::AUXTRACE));
    buffers
}

/// Adds a process with a marker and a dump, whose loads are spread over the recording's time.
/// It gets a copy of the last sample too, and the result says whether perf will show it.
fn graft(scratch: &Scratch) -> (PathBuf, bool) {
    let mut bytes = scratch.read("perf.data");
    let data = PerfData::parse(&bytes);
    let (attributes, ids) = &data.events[0];
    let fields = Endian::Little.u64(attributes, 24);
    let ip_at = if fields & field::IDENTIFIER == 0 { 0 } else { 8 };
    let time_of = |sample: &Record| Endian::Little.u64(&sample.body, ip_at + 16);
    let times = || data.samples().into_iter().map(time_of);
    let (first, last) = (times().min().unwrap_or(at(0)), times().max().unwrap_or(at(0)));

    let event = Event { sample_id_all: attributes[42] & 4 != 0, ..Event::new(fields) };
    let mut process = Recording::with(Layout { events: vec![event], ..Layout::default() });
    process.marker(PID, 0, format!("/nonexistent/jit-{PID}.dump")).anon(PID, 0, CODE, CODE_SIZE);
    let encode = |record: &Record| {
        let size = 8 + record.body.len() as u16;
        Bytes::new(Endian::Little)
            .u32(record.kind)
            .u16(record.misc)
            .u16(size)
            .raw(&record.body)
            .done()
    };
    let mut front = Vec::new();
    for mut record in PerfData::parse(&process.bytes()).records {
        for word in record.body.chunks_mut(8).filter(|word| **word == Event::id(0).to_le_bytes()) {
            word.copy_from_slice(&ids.first().unwrap_or(&0).to_le_bytes());
        }
        front.extend(encode(&record));
    }
    let copied = data.samples().into_iter().max_by_key(|sample| time_of(sample));
    let back = copied.map_or(Vec::new(), |sample| {
        let mut sample = Record { misc: 2, ..sample.clone() };
        sample.body.splice(
            ip_at..ip_at + 16,
            Bytes::new(Endian::Little).u64(CODE).u32(PID).u32(PID).done(),
        );
        encode(&sample)
    });
    let mut dump = Dump { time: first, ..Dump::new(PID) };
    for step in 0..8 {
        dump.load(first + (last - first) / 8 * step, CODE + 64 * step, GRAFTED, &NOPS);
    }
    scratch.write(dump.file_name(), dump.bytes());
    splice(&mut bytes, &front, &back);
    // perf drops a sample whose counters stand still.
    (scratch.write("perf.data", bytes), copied.is_some() && fields & field::READ == 0)
}

/// Puts `front` before the first of the kernel's records, and `back` after the last.
fn splice(bytes: &mut Vec<u8>, front: &[u8], back: &[u8]) {
    let is_pipe = bytes[8] == 16;
    let (mut start, end) = if is_pipe {
        (16, bytes.len())
    } else {
        (number(bytes, 40), number(bytes, 40) + number(bytes, 48))
    };
    loop {
        start += usize::from(Endian::Little.u16(bytes, start + 6))
            + match Endian::Little.u32(bytes, start) {
                ..kind::HEADER_ATTR | kind::AUXTRACE | kind::COMPRESSED | kind::COMPRESSED2 => {
                    break;
                }
                kind::TRACING_DATA => Endian::Little.u32(bytes, start + 8) as usize,
                _ => 0,
            };
    }
    if !is_pipe {
        let features: u32 = bytes[72..104].iter().map(|byte| byte.count_ones()).sum();
        let table = (0..features as usize).map(|entry| end + 16 * entry);
        let shifts = aux_index_slots(bytes).into_iter().map(|slot| (slot, front.len()));
        for (slot, shift) in
            shifts.chain(table.chain([48]).map(|slot| (slot, front.len() + back.len())))
        {
            let moved = (number(bytes, slot) + shift) as u64;
            bytes[slot..slot + 8].copy_from_slice(&moved.to_le_bytes());
        }
    }
    bytes.splice(end..end, back.iter().copied());
    bytes.splice(start..start, front.iter().copied());
}
