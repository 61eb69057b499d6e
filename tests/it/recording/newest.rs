//! What perf 7.3 and Linux 7.3 write, and what that perf demands.

use std::fs::File;

use crate::support::*;

const CONTEXT_USER: u64 = -512_i64 as u64;
const LEAF: u64 = CODE + 4;
const CALLER: u64 = CODE + 64 + 4;

fn dump() -> Dump {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, "leaf", &NOPS).load(at(1), CODE + 64, "caller", &NOPS);
    dump.load(at(1), CODE + 128, "idle", &NOPS);
    dump
}

#[test]
fn a_build_id_table_goes_down_a_pipe_that_every_perf_reads() {
    const BUILD_ID: u32 = 2;
    const IN_USER_SPACE: u16 = 2;
    let mut table = Bytes::new(Endian::Little);
    let path = Bytes::new(Endian::Little).text("/nonexistent/jit").pad(64).done();
    table.u32(0).u16(IN_USER_SPACE).u16(100).u32(u32::MAX).raw([0xab; 20]).u32(0).raw(path);
    let features = vec![(BUILD_ID, table.done())];
    let mut recording = Recording::with(Layout { features, ..Layout::default() });
    recording.jit_process(PID).file(PID, at(1), 0x40_0000, 0x1000, "/nonexistent/jit");
    recording.sample(PID, at(2), LEAF).sample(PID, at(3), 0x40_0010);
    let scratch = Scratch::with(&recording, &[&dump()]);
    let piped = scratch.write("piped", scratch.run(&["-o", "-"]).success().stdout_bytes);
    for perf in perfs() {
        assert_eq!(perf.names(&piped), ["leaf", UNKNOWN], "{perf:?}");
        let listed = perf.run("buildid-list", &piped, &[]);
        assert!(listed.contains(&format!("{} /nonexistent/jit", "ab".repeat(20))), "{listed}");
    }
}

/// A recording with a second event `name`, of the kind that `--off-cpu` adds.
fn with_bpf_output(form: Form, name: &str) -> Recording {
    const EVENT_DESC: u32 = 12;
    const EVENT_UPDATE: u32 = 78;
    const UPDATE_NAME: u64 = 2;
    const ATTR_SIZE: usize = 128;
    let common = field::IDENTIFIER | field::IP | field::TID | field::TIME | field::PERIOD;
    let output = Event { source: (1, 10), ..Event::new(common | field::RAW) };
    let events = vec![Event::new(common | field::CALLCHAIN), output];
    let mut layout = Layout { form, events, attr_size: ATTR_SIZE, ..Layout::default() };
    let padded = |name: &str| Bytes::new(Endian::Little).text(name).pad(64).done();
    if form == Form::File {
        let mut section = Bytes::new(Endian::Little);
        section.u32(2).u32(ATTR_SIZE as u32);
        for (index, name) in ["cpu-clock", name].into_iter().enumerate() {
            section.raw(layout.events[index].attributes(Endian::Little, None, ATTR_SIZE));
            section.u32(1).u32(64).raw(padded(name)).u64(Event::id(index));
        }
        layout.features.push((EVENT_DESC, section.done()));
    }
    let mut recording = Recording::with(layout);
    if form == Form::Pipe {
        let update = recording.body().u64s(&[UPDATE_NAME, Event::id(1)]).raw(padded(name)).done();
        recording.raw(EVENT_UPDATE, 0, &update);
    }
    recording.jit_process(PID);
    recording
}

fn off_cpu_sample(time: u64) -> Sample {
    let mut raw = Bytes::new(Endian::Little);
    let period = 5000;
    let cgroup = 0;
    raw.u32(PID).u32(PID).u64(period).u64s(&[3, CONTEXT_USER, LEAF, CALLER]).u64(cgroup);
    Sample { event: 1, raw: raw.done(), ..Sample::new(0, time, 0) }
}

#[test]
fn off_cpu_samples_are_named_by_what_their_raw_field_holds() {
    /// perf dates the sums that it writes at the end so that they come last.
    const SUMMED: u64 = u64::MAX << 32;
    let perf = Perf::newest();
    for form in [Form::File, Form::Pipe] {
        let mut recording = with_bpf_output(form, "offcpu-time");
        recording.full_sample(&off_cpu_sample(at(2))).anon(PID, at(3), CODE, 2 * CODE_SIZE);
        recording.full_sample(&off_cpu_sample(SUMMED));
        for mode in MODES {
            let scratch = Scratch::with(&recording, &[&dump()]);
            let injected = scratch.inject(&[mode, &["--strict"]].concat());
            assert_eq!(injected.json["samples"]["jit_named"], 2, "{form:?} {mode:?}");
            let text = perf.run("script", &injected.output, &["-F", "ip,sym"]);
            let names: Vec<_> = text.split_whitespace().skip(1).step_by(2).collect();
            assert_eq!(names, ["leaf", "caller", "leaf", "caller"], "{form:?} {mode:?}");
        }
    }
}

#[test]
fn the_raw_field_of_other_bpf_output_is_left_alone() {
    let mut recording = with_bpf_output(Form::File, "bpf-output");
    recording.full_sample(&Sample { event: 1, raw: vec![1], ..Sample::new(PID, at(2), LEAF) });
    let injected = Scratch::with(&recording, &[&dump()]).inject(&[]);
    assert_eq!(injected.json["samples"]["jit_named"], 1);
}

#[test]
fn a_stack_is_found_behind_vector_registers() {
    const ABI_64_WITH_VECTORS: u64 = 2 | 4;
    let fields = field::IP | field::TID | field::TIME;
    let event = Event::new(fields | field::REGS_USER | field::STACK_USER | field::REGS_INTR);
    for (vectors, predicates) in [(0, 0), (16, 0), (32, 8)] {
        let layout = Layout { events: vec![event.clone()], attr_size: 176, ..Layout::default() };
        let mut recording = Recording::with(layout);
        let mut registers = recording.body();
        registers.u64s(&[ABI_64_WITH_VECTORS, 0, 0x7ffc_0000, LEAF, vectors, 8, predicates, 1]);
        let registers = registers.u64s(&vec![1; (8 * vectors + predicates) as usize]).done();
        let mut sample = recording.body();
        sample.u64(LEAF).u32(PID).u32(PID).u64(at(2)).raw(&registers);
        sample.u64s(&[16, CALLER, 0, 16]).raw(&registers);
        recording.jit_process(PID).raw(kind::SAMPLE, 2, &sample.done());
        let scratch = Scratch::with(&recording, &[&dump()]);
        scratch.inject(&["--only-sampled", "--strict"]);
        let kept = [0, 1].map(|index| scratch.path(format!("jitted-{PID}-{index}.so")));
        assert_eq!(scratch.elves(), kept, "{vectors} vectors");
    }
}

/// Records the sample JIT with perf 7.3, and expects its functions and their hot lines.
fn check_recorded_with(flags: &[&str]) {
    need(&["gcc"]);
    recorder();
    let perf = Perf::newest();
    let scratch = Scratch::new();
    let mut gcc = scratch.program("gcc");
    gcc.args(["-O1", "-fno-omit-frame-pointer", "-o", "tinyjit"]);
    Run::of(gcc.arg(checkout("testdata/tinyjit.c"))).success();
    let mut record = perf.record_command(&scratch);
    record.args(["-k", "mono"]).args(flags).args(["--", "./tinyjit"]);
    if flags == ["-o", "-"] {
        record.stdout(File::create(scratch.path("perf.data")).unwrap());
    }
    let run = Run::of(&mut record);
    if flags.contains(&"fp,defer") && !run.status.success() {
        skip("this kernel cannot defer call chains");
    }
    run.success();

    for mode in MODES {
        let injected = scratch.inject(&[mode, &["--strict"]].concat());
        let piped = scratch.run(&[mode, &["-o", "-"]].concat()).success().stdout_bytes;
        for output in [injected.output.clone(), scratch.write("piped", piped)] {
            let names = perf.names(&output);
            let functions = ["dispatch", "multiply", "rotate", "divide"];
            let counts = functions.map(|name| names.iter().filter(|it| *it == name).count());
            assert!(counts[1..].iter().all(|count| *count > 0), "{mode:?}: {counts:?}");
            let named: usize = counts.iter().sum();
            assert!(named * 10 > names.len() * 9, "{mode:?}: {counts:?} of {}", names.len());
            assert_eq!(injected.json["samples"]["jit_named"], named, "{mode:?}");
            let lines = perf.lines_with(&output, &["--symbols", &functions.join(",")]);
            assert_eq!(lines.iter().flatten().count(), named, "{mode:?}");
        }
    }
}

#[test]
fn its_default_recording_gets_names_and_lines() {
    check_recorded_with(&[]);
}

#[test]
fn its_compressed_recording_gets_names_and_lines() {
    check_recorded_with(&["-z"]);
}

#[test]
fn its_pipe_gets_names_and_lines() {
    check_recorded_with(&["-o", "-"]);
}

#[test]
fn its_recording_by_threads_gets_names_and_lines() {
    check_recorded_with(&["--threads"]);
}

#[test]
fn its_recording_with_deferred_call_chains_gets_names_and_lines() {
    check_recorded_with(&["--call-graph", "fp,defer"]);
}
