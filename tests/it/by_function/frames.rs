//! Inlined functions as rows and frames, and what else a rewritten sample holds.

use super::*;

const OUTER: u64 = CODE;
const MAIN: u64 = CODE + 0x1000;
const LEAF: u64 = CODE + 0x2000;
const NATIVE: u64 = 0x40_0000;

/// A debug record with an inline tree, as docs/java.md describes it. Method N is `names[N]` in the
/// file of that name. A call is its parent, method and line, and a row its offset, frame and line.
fn add_tree(dump: &mut Dump, start: u64, names: &[&str], calls: &[[u32; 3]], rows: &[[u32; 3]]) {
    let mut tree = dump.body();
    tree.u32(0).u32(names.len() as u32).u32(calls.len() as u32).u32(rows.len() as u32);
    for name in names {
        tree.u32(0).u32(1).u32(0).u32(0).text(name).text(format!("/{name}.src"));
    }
    for number in calls.iter().chain(rows).flatten() {
        tree.u32(*number);
    }
    let size = tree.size() as u32;
    let mut body = dump.body();
    body.u64s(&[start, 1, start]).u32(99).u32(0).text("plain.src");
    body.raw(tree.done()).u32(size).u32(1).raw("JINL");
    dump.raw(2, at(1), &body.done());
}

/// `outer` has `middle` inlined at line 5, and that `inner` at line 15. `inner` is also compiled by
/// itself. `main` has `step` inlined at line 41.
fn dump(endian: Endian) -> Dump {
    let mut dump = Dump { endian, ..Dump::new(PID) };
    let rows = [[0, 0, 4], [0x10, 1, 14], [0x20, 2, 24], [0x28, 2, 25], [0x30, 0, 6]];
    add_tree(&mut dump, OUTER, &["outer", "middle", "inner"], &[[0, 1, 5], [1, 2, 15]], &rows);
    dump.load(at(1), OUTER, "outer", &NOPS);
    let rows = [[0, 0, 40], [0x10, 1, 51], [0x20, 0, 42]];
    add_tree(&mut dump, MAIN, &["main", "step"], &[[0, 1, 41]], &rows);
    dump.load(at(1), MAIN, "main", &NOPS);
    add_tree(&mut dump, LEAF, &["inner"], &[], &[[0, 0, 23]]);
    dump.load(at(1), LEAF, "inner", &NOPS);
    dump
}

fn recording(layout: Layout) -> Recording {
    let mut recording = Recording::with(layout);
    recording.jit_process(PID).file(PID, at(1), NATIVE, 0x1000, "/gone/runtime").next_part();
    // The first call ends where `step` does, and the second where `main` does.
    recording.chain(PID, at(20), &[OUTER + 0x20, MAIN + 0x20, NATIVE]);
    recording.chain(PID, at(21), &[OUTER + 0x1f, MAIN + 0x40, NATIVE]).round();
    recording.chain(PID, at(22), &[LEAF, MAIN + 0x40, NATIVE]);
    recording.chain(PID, at(23), &[NATIVE + 8, OUTER + 0x2c, MAIN + 0x40, NATIVE]);
    recording
}

const STACKS: [&str; 4] = [
    "inner:24 middle:15 outer:5 step:51 main:41 [unknown]",
    "middle:14 outer:5 main:42 [unknown]",
    "inner:23 main:42 [unknown]",
    "[unknown] inner:25 middle:15 outer:5 main:42 [unknown]",
];

/// Each sample's frames, with the line of those that are in the file of their name.
fn stacks_with_lines(perf: &Perf, data: &Path) -> Vec<String> {
    let text = perf.run("script", data, &["--max-stack=8192", "-F", "ip,sym,srcline"]);
    let mut stacks = Vec::new();
    for sample in text.split("\n\n").filter(|sample| !sample.trim().is_empty()) {
        let mut frames: Vec<String> = Vec::new();
        for row in sample.lines() {
            if let Some(frame) = row.strip_prefix('\t') {
                frames.push(frame.trim().split_once(' ').unwrap().1.to_owned());
            } else if let Some(name) = frames.last_mut()
                && let Some(line) = row.trim().strip_prefix(&format!("{name}.src"))
            {
                name.push_str(line);
            }
        }
        stacks.push(frames.join(" "));
    }
    stacks
}

#[test]
fn every_perf_shows_inlined_functions_as_rows_and_frames_with_their_lines() {
    let scratch = Scratch::with(&recording(Layout::default()), &[&dump(Endian::Little)]);
    let injected = scratch.inject(&["--by-function", "--strict"]);
    assert_eq!(injected.json["elf_files"], 1);
    let input = PerfData::read(scratch.path("perf.data"));
    assert_eq!(injected.data().records.len(), input.records.len() + 1, "it is mapped once");
    for perf in perfs() {
        assert_eq!(stacks_with_lines(perf, &injected.output), STACKS, "{perf:?}");
        let rows = [("inner".to_owned(), 2), ("middle".to_owned(), 1)];
        assert_eq!(report_rows(perf, &injected.output), rows, "{perf:?}");
    }
}

#[test]
fn every_form_of_recording_keeps_its_other_fields() {
    let changed = field::IP | field::CALLCHAIN;
    let others = field::IDENTIFIER | field::TID | field::TIME | field::ADDR | field::PERIOD;
    let later = field::RAW | field::REGS_USER | field::WEIGHT | field::REGS_INTR | field::CGROUP;
    let events = vec![Event::new(changed | others | field::READ | later)];
    let usual = Layout { events, ..Layout::default() };
    for layout in [
        Layout { form: Form::Pipe, ..usual.clone() },
        Layout { form: Form::Directory, ..usual.clone() },
        Layout { compression: Some(Compression::ZSTD), ..usual.clone() },
        Layout { endian: Endian::Big, ..usual },
    ] {
        let scratch = Scratch::with(&recording(layout.clone()), &[&dump(layout.endian)]);
        let injected = scratch.inject(&["--by-function", "--strict"]);
        assert_eq!(stacks_with_lines(perf(), &injected.output), STACKS, "{layout:?}");
        let input = PerfData::read(scratch.path("perf.data"));
        let output = injected.data();
        assert_eq!((&input.events, &input.features), (&output.events, &output.features));
        // The id, the ip, the six words up to the chain, and the chain with its count.
        let unchanged = |sample: &&Record| {
            let frames = layout.endian.u64(&sample.body, 64) as usize;
            [&sample.body[..8], &sample.body[16..64], &sample.body[72 + 8 * frames..]].concat()
        };
        assert!(input.samples().iter().map(unchanged).eq(output.samples().iter().map(unchanged)));
    }
}

#[test]
fn kernel_frames_stay_and_a_deferred_chain_is_rewritten() {
    const KERNEL: u64 = 0xffff_ffff_8100_0000;
    const CALLCHAIN_DEFERRED: u32 = 22;
    let [in_kernel, in_user, deferred] = [-128, -512, -640].map(i64::cast_unsigned);
    // The key of the later chain only looks like an address.
    let key = LEAF;
    let mut recording = Recording::new();
    recording.jit_process(PID);
    let mut sample = recording.body();
    sample.u64(KERNEL).u32(PID).u32(PID).u64s(&[at(20), 1, 4, in_kernel, KERNEL, deferred, key]);
    let sample = sample.done();
    let chain = recording.body().u64s(&[key, 3, in_user, OUTER + 0x10, MAIN + 0x40]).done();
    recording.raw(kind::SAMPLE, 1, &sample);
    recording.side_band(CALLCHAIN_DEFERRED, 2, (PID, PID), at(21), &chain);
    let scratch = Scratch::with(&recording, &[&dump(Endian::Little)]);
    // perf waits for the later chain only if the event has `defer_callchain` and `defer_output`.
    let mut bytes = recording.bytes();
    let attribute = Endian::Little.u64(&bytes, 24) as usize;
    bytes[attribute + 44] |= 0b1100_0000;
    scratch.write("perf.data", bytes);
    let injected = scratch.inject(&["--by-function"]);
    assert_eq!(injected.data().samples()[0].body, sample);
    let stacks = stacks_with_lines(&Perf::newest(), &injected.output);
    assert_eq!(stacks, ["[unknown] middle:14 outer:5 main:42"]);
}

#[test]
fn a_chain_that_outgrows_perf_is_told_of_and_one_that_outgrows_its_record_keeps_its_inner_end() {
    for (calls, frames) in [(50, 150), (3000, 8184)] {
        let mut recording = Recording::new();
        recording.jit_process(PID).chain(PID, at(20), &vec![OUTER + 0x24; calls]);
        let scratch = Scratch::with(&recording, &[&dump(Endian::Little)]);
        let injected = scratch.inject(&["--by-function", "--strict"]);
        assert!(injected.warning("chains-deep").ends_with(&format!("--max-stack {}", 3 * calls)));
        let text = perf().run("script", &injected.output, &["--max-stack=9000", "-F", "ip,sym"]);
        let shown: Vec<_> = text.split_whitespace().skip(1).step_by(2).collect();
        assert_eq!(shown, ["inner", "middle", "outer"].repeat(frames / 3));
    }
}

#[test]
fn what_cannot_be_rewritten_is_refused_with_the_reason() {
    let with = |fields, arch| {
        let events = vec![Event::new(field::USUAL | fields)];
        recording(Layout { events, arch: Some(arch), ..Layout::default() })
    };
    let mut traced = with(0, "x86_64");
    let trace = traced.body().u64s(&[8, 0, 0, 0, 0]).done();
    traced.raw(kind::AUXTRACE, 0, &trace).payload(&[0; 8]);
    for (recording, reason) in [
        (traced, "aux trace"),
        (with(field::BRANCH_STACK, "x86_64"), "branch stacks"),
        (with(field::REGS_USER | field::STACK_USER, "s390x"), "DWARF stacks"),
        (with(1 << 40, "x86_64"), "newer"),
    ] {
        let scratch = Scratch::with(&recording, &[&dump(Endian::Little)]);
        let before = scratch.files();
        let run = scratch.run(&["--by-function"]).exits(1);
        assert!(run.stderr.contains(reason) && run.stderr.contains("--by-function"), "{run:?}");
        assert_eq!(scratch.files(), before);
    }
}

/// `step` has two stretches in `main`. It jumps from the first to the second and into `main`'s own
/// code, and calls `callee` and an address that nothing holds.
#[test]
fn annotate_shows_an_inlined_functions_instructions_with_their_targets() {
    let call = |from: u64, to: u64| {
        [&[0xe8][..], &(to.wrapping_sub(from + 5) as u32).to_le_bytes()].concat()
    };
    let mov = |value| vec![0xb8, value, 0x77, 0, 0];
    let code = [
        mov(0),
        [mov(1), vec![0x74, 12, 0x75, 5]].concat(),
        [mov(2), mov(3)].concat(),
        [mov(4), call(MAIN + 29, LEAF), call(MAIN + 34, MAIN + 0x120)].concat(),
        vec![0xc3],
    ];
    let mut dump = Dump::new(PID);
    let rows = [[0, 0, 1], [5, 1, 2], [14, 0, 1], [24, 1, 3], [39, 0, 1]];
    add_tree(&mut dump, MAIN, &["main", "step"], &[[0, 1, 1]], &rows);
    dump.load(at(1), MAIN, "main", &code.concat()).load(at(1), LEAF, "callee", &NOPS);
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(20), MAIN + 24).sample(PID, at(21), MAIN + 19);
    let injected = Scratch::with(&recording, &[&dump]).inject(&["--by-function", "--strict"]);
    for perf in perfs().iter().filter(|perf| perf.can_annotate_calls()) {
        let expected = [
            "nop",
            "mov $0x7701,%eax",
            "je <step+0xb>",
            "jne <step+0xa>",
            "nop",
            "100.00 mov $0x7704,%eax",
            "call <callee>",
            "call <elsewhere>",
            "nop",
        ];
        assert_eq!(instructions(&perf.annotate(&injected.output, "step")), expected, "{perf:?}");
        let main = instructions(&perf.annotate(&injected.output, "main"));
        assert_eq!(
            main[..4],
            ["mov $0x7700,%eax", "nop", "mov $0x7702,%eax", "100.00 mov $0x7703,%eax"]
        );
    }
}

/// The instructions that `perf annotate` prints, each after any share, and without addresses.
fn instructions(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for row in text.lines() {
        let words: Vec<_> = row.split_whitespace().collect();
        if let [share, ":", _address, rest @ ..] = &words[..]
            && share.parse::<f64>().is_ok()
        {
            let share = (*share != "0.00").then_some(share);
            let kept = share
                .into_iter()
                .chain(rest.iter().filter(|word| u64::from_str_radix(word, 16).is_err()));
            found.push(kept.copied().collect::<Vec<_>>().join(" "));
        }
    }
    found
}
