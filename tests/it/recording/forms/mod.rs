//! Every form of recording goes in, and comes out whole, named and in the same form.

mod outside;
mod round_trip;

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use crate::support::*;

const FORMS: [Form; 3] = [Form::File, Form::Pipe, Form::Directory];
const COMPRESSIONS: [Option<Compression>; 3] =
    [None, Some(Compression::ZSTD), Some(Compression::ZSTD2)];
const NAMES: [&str; 3] = ["first", "other", "second"];

/// Three samples, of which the last is at the first one's address after it was reused.
fn workload(layout: &Layout) -> (Recording, Dump) {
    let mut dump = Dump { endian: layout.endian, ..Dump::new(PID) };
    dump.load(at(1), CODE, "first", &NOPS).load(at(3), CODE + 64, "other", &NOPS).load(
        at(5),
        CODE,
        "second",
        &NOPS,
    );
    let mut recording = Recording::with(layout.clone());
    recording.jit_process(PID).next_part().sample(PID, at(2), CODE + 1).sample(
        PID,
        at(4),
        CODE + 65,
    );
    recording.next_part().sample(PID, at(6), CODE + 1);
    (recording, dump)
}

fn scratch_for(layout: &Layout) -> Scratch {
    let (recording, dump) = workload(layout);
    Scratch::with(&recording, &[&dump])
}

/// perf learned the second kind of compressed record in 6.16.
fn knows(perf: &Perf, compression: Option<Compression>) -> bool {
    compression
        .is_none_or(|compression| compression.kind == kind::COMPRESSED || perf.version >= (6, 16))
}

fn to_standard_output(scratch: &Scratch, input: &str) -> Run {
    let run = scratch.run(&["-i", input, "-o", "-"]).success();
    scratch.write("piped.data", &run.stdout_bytes);
    run
}

#[test]
fn real_recordings_keep_their_form_and_get_true_names() {
    let cases = [
        "rec-pipe",
        "rec-zstd",
        "rec-pipe-zstd",
        "rec-threads",
        "rec-buildid-mmap",
        "perf612-file",
        "perf612-pipe",
    ];
    for name in cases {
        let case = Case::unpack(name);
        let (before, after) = (PerfData::read(case.path("perf.data")), case.inject(&[]).data());
        assert_eq!((after.form, after.compression), (before.form, before.compression), "{name}");
        assert_eq!((&after.events, &after.features), (&before.events, &before.features), "{name}");
        assert!(!after.added_to(&before).is_empty(), "{name}");
        if let Some(perf) =
            perfs().iter().find(|perf| perf.version >= (6, 12) || !name.starts_with("perf612"))
        {
            case.check("check-frames", perf, "perf.data", "perf.data.jitted");
        }
    }
}

#[test]
fn real_recordings_of_any_form_go_to_standard_output() {
    for name in ["tiny-plain", "rec-zstd", "rec-threads", "rec-pipe", "rec-two-events"] {
        let case = Case::unpack(name);
        to_standard_output(&case, "perf.data");
        assert_eq!(PerfData::read(case.path("piped.data")).form, Form::Pipe);
        for perf in perfs() {
            case.check("check-frames", perf, "perf.data", "piped.data");
        }
    }
}

#[test]
fn a_pipe_is_named_from_a_dump_that_is_written_only_at_its_end() {
    use std::io::Write;
    let perf = perf();
    let (recording, dump) = workload(&Layout { form: Form::Pipe, ..Layout::default() });
    let scratch = Scratch::new();
    let mut command = scratch.command();
    let mut inject = command
        .args(["-i", "-", "-o", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = inject.stdin.take().unwrap();
    input.write_all(&recording.bytes()).unwrap();
    scratch.write(dump.file_name(), dump.bytes());
    drop(input);

    let mut script = perf.command(&scratch);
    script.args(["script", "-G", "-F", "ip,sym", "-i", "-"]).stdin(inject.stdout.take().unwrap());
    let printed = output_of(&mut script);
    assert!(inject.wait().unwrap().success());
    assert_eq!(printed.split_whitespace().skip(1).step_by(2).collect::<Vec<_>>(), NAMES);
}

#[test]
fn a_recording_without_jit_code_is_copied_byte_for_byte() {
    for (form, compression) in FORMS.into_iter().zip(COMPRESSIONS) {
        let mut recording = Recording::with(Layout { form, compression, ..Layout::default() });
        recording
            .exec(PID, at(0), "plain")
            .file(PID, at(1), CODE, 4096, "/bin/plain")
            .next_part()
            .sample(PID, at(2), CODE);
        let scratch = Scratch::with(&recording, &[]);
        let inputs = scratch.files();
        scratch.inject(&[]);
        for input in inputs {
            assert_eq!(
                scratch.read(input.replace("perf.data", "perf.data.jitted")),
                scratch.read(input)
            );
        }
    }
}

#[test]
fn rounds_of_separate_files_do_not_reach_a_pipe() {
    let layout =
        Layout { form: Form::Directory, compression: Some(Compression::ZSTD), ..Layout::default() };
    let (dump, mut recording) = (workload(&layout).1, Recording::with(layout));
    recording.jit_process(PID).next_part().sample(PID, at(6), CODE + 1).round().round().round();
    recording.next_part().sample(PID, at(2), CODE + 1).round().sample(PID, at(4), CODE + 65);
    let scratch = Scratch::with(&recording, &[&dump]);
    to_standard_output(&scratch, "perf.data");
    assert!(PerfData::read(scratch.path("piped.data")).of_kind(kind::FINISHED_ROUND).is_empty());
    for perf in perfs() {
        assert_eq!(perf.names(&scratch.path("piped.data")), NAMES);
    }
}

#[test]
fn a_kcore_recording_keeps_its_kernel_files() {
    let (recording, dump) = workload(&Layout::default());
    let scratch = Scratch::new();
    scratch.write(dump.file_name(), dump.bytes());
    scratch.write("perf.data/data", recording.bytes());
    let kernel_files =
        [("kallsyms", "ffffffff81000000 T _text\n"), ("modules", ""), ("kcore", "core")];
    for (name, text) in kernel_files {
        scratch.write(format!("perf.data/kcore_dir/{name}"), text);
    }
    scratch.inject(&[]);
    let output = scratch.inject(&[]).output;
    for (name, text) in kernel_files {
        assert_eq!(fs::read_to_string(output.join("kcore_dir").join(name)).unwrap(), text);
    }
    for perf in perfs() {
        assert_eq!(perf.names(&output), NAMES);
    }
    assert!(to_standard_output(&scratch, "perf.data").stderr.contains("kcore_dir"));
}

#[test]
fn what_is_newer_than_we_know_passes_through() {
    let features = vec![(45, b"a future section".to_vec()), (200, vec![7; 70_000])];
    let (mut recording, dump) = workload(&Layout { attr_size: 256, features, ..Layout::default() });
    recording.raw(55, 0, &[]).side_band(56, 0, (PID, PID), at(7), b"kernel's").raw(
        120,
        9,
        b"perf's own",
    );
    let scratch = Scratch::with(&recording, &[&dump]);
    let injected = scratch.inject(&["--strict"]);
    assert!(injected.warning("unknown-records").contains("1 record of type 56"));
    let (before, after) = (PerfData::read(scratch.path("perf.data")), injected.data());
    assert_eq!((&after.events, &after.features), (&before.events, &before.features));
    assert_eq!(after.added_to(&before).len(), 3);

    let stderr = to_standard_output(&scratch, "perf.data").stderr;
    let piped = PerfData::read(scratch.path("piped.data"));
    assert_eq!(piped.features[&45], before.features[&45]);
    assert!(
        !piped.features.contains_key(&200) && stderr.contains("feature section 200"),
        "{stderr}"
    );
}

#[test]
fn a_32_bit_big_endian_writers_feature_bitmap_is_understood() {
    let host_name = Bytes::new(Endian::Big).u32(8).text("board").pad(4).done();
    let layout = Layout {
        endian: Endian::Big,
        arch: Some("ppc"),
        features: vec![(3, host_name)],
        ..Layout::default()
    };
    let (recording, dump) = workload(&layout);
    let mut bytes = recording.bytes();
    bytes[72..104].chunks_mut(8).for_each(|word| word.rotate_left(4));
    let scratch = Scratch::with(&recording, &[&Dump { machine: 20, ..dump }]);
    scratch.write("perf.data", bytes);
    let injected = scratch.inject(&[]);
    assert_eq!(injected.data().features, PerfData::parse(&recording.bytes()).features);
    for perf in perfs() {
        assert_eq!(perf.names(&injected.output), NAMES);
    }
}

#[test]
fn an_old_kernels_mappings_and_short_attributes_are_enough() {
    let layout = Layout { attr_size: 64, clock: None, ..Layout::default() };
    let (mut dump, mut recording) = (Dump::new(PID), Recording::with(layout));
    dump.load(at(1), CODE, "old", &NOPS);
    recording.comm(PID, PID, at(0), "jit");
    recording.old_mmap(&Mapping::new(
        PID,
        at(0) + 1,
        0xb000_0000,
        4096,
        format!("/nonexistent/{}", dump.file_name()),
    ));
    recording.old_mmap(&Mapping::new(PID, at(0) + 2, CODE, CODE_SIZE, "//anon")).sample(
        PID,
        at(2),
        CODE,
    );
    let scratch = Scratch::with(&recording, &[&dump]);
    let output = scratch.inject(&[]).output;
    for perf in perfs() {
        assert_eq!(perf.names(&output), ["old"]);
    }
}

/// Leaves the main file as a killed `perf record` does: no data size, no features.
fn unfinish(main: &Path, endian: Endian) {
    let mut bytes = fs::read(main).unwrap();
    bytes.truncate((endian.u64(&bytes, 40) + endian.u64(&bytes, 48)) as usize);
    bytes[48..56].fill(0);
    fs::write(main, bytes).unwrap();
}

#[test]
fn a_killed_recording_keeps_every_whole_record() {
    let layouts =
        FORMS.into_iter().flat_map(|form| COMPRESSIONS.map(|compression| (form, compression)));
    for ((form, compression), endian) in
        layouts.flat_map(|layout| [(layout, Endian::Little), (layout, Endian::Big)])
    {
        let layout = Layout { form, compression, endian, ..Layout::default() };
        let (mut recording, dump) = workload(&layout);
        let scratch = Scratch::with(recording.round(), &[&dump]);
        let whole = PerfData::read(scratch.path("perf.data"));
        recording.sample(PID, at(7), CODE).write(scratch.path("perf.data"));
        let (main, last) = match form {
            Form::Directory => ("perf.data/data", "perf.data/data.1"),
            _ => ("perf.data", "perf.data"),
        };
        if form != Form::Pipe {
            unfinish(&scratch.path(main), endian);
        }
        let last = File::options().write(true).open(scratch.path(last)).unwrap();
        last.set_len(last.metadata().unwrap().len() - 3).unwrap();

        let injected = scratch.inject(&[]);
        assert!(injected.warning("recording-truncated").contains("perf.data"), "{layout:?}");
        let after = injected.data();
        assert_eq!((after.form, after.compression), (form, whole.compression));
        assert_eq!(after.added_to(&whole).len(), 3, "{layout:?}");
        assert!(
            !scratch
                .inject_as("perf.data.jitted", "again", &[])
                .warnings()
                .contains(&"recording-truncated")
        );
        // perf cannot read the features of a pipe in the other byte order.
        for perf in perfs()
            .iter()
            .filter(|perf| knows(perf, compression) && (form, endian) != (Form::Pipe, Endian::Big))
        {
            assert_eq!(perf.names(&injected.output), NAMES, "{layout:?}");
        }
    }
}

#[test]
fn a_real_killed_recording_is_opened_by_perf() {
    for name in ["tiny-plain", "rec-zstd", "rec-threads"] {
        let case = Case::unpack(name);
        let finished = case.inject_as("perf.data", "finished", &[]).output;
        let is_folder = case.path("perf.data").is_dir();
        unfinish(
            &case.path(if is_folder { "perf.data/data" } else { "perf.data" }),
            Endian::Little,
        );
        let injected = case.inject(&[]);
        assert!(injected.warning("recording-truncated").contains("killed"));
        for perf in perfs() {
            // Without the table of build ids, perf takes this machine's libraries for the recorded ones.
            let in_jit_code = |data| -> Vec<String> {
                let rows = perf.run("script", data, &["-G", "-F", "time,ip,sym,dso"]);
                rows.lines().filter(|row| row.contains("/jitted-")).map(str::to_owned).collect()
            };
            let rows = in_jit_code(&injected.output);
            assert!(rows.len() > 100 && rows == in_jit_code(&finished), "{name}");
            assert_eq!(perf.names(&injected.output).len(), perf.names(&finished).len());
            let stderr = perf.try_run("report", &injected.output, &["--stdio"]).success().stderr;
            // perf 7.3 says, rightly, that the count of CPUs is lost.
            let mut rows = stderr.lines().filter(|row| !row.contains("HEADER_NRCPUS"));
            assert!(!rows.any(|row| row.contains("WARNING")), "{stderr}");
        }
    }
}

#[test]
fn injecting_again_changes_nothing() {
    for (form, compression) in FORMS.into_iter().zip(COMPRESSIONS.into_iter().rev()) {
        for (first_mode, second_mode) in MODES.into_iter().zip(MODES.into_iter().cycle().skip(1)) {
            let scratch = scratch_for(&Layout { form, compression, ..Layout::default() });
            let once = scratch.inject(first_mode).data();
            let elves = scratch.elves();
            let twice = scratch.inject_as("perf.data.jitted", "twice", second_mode);
            assert_eq!(twice.data().records, once.records, "{form:?} {first_mode:?}");
            assert_eq!(scratch.elves(), elves);
            if let Some(perf) = perf_if_any().filter(|perf| knows(perf, compression)) {
                assert_eq!(perf.names(&twice.output), NAMES);
            }
        }
    }
}
