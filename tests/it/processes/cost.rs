//! What the added mappings cost perf, and many files of one name.

use super::*;

/// A process with `count` functions side by side from `CODE` on, loaded from the highest down.
fn many_functions(count: u64) -> Dump {
    let mut dump = Dump::new(PID);
    for number in (0..count).rev() {
        dump.load(at(1) + count - number, CODE + 16 * number, format!("f{number}"), &NOPS[..16]);
    }
    dump
}

fn added(scratch: &Scratch, injected: &Injected) -> Vec<Mapping> {
    let output = injected.data();
    let records = output.added_to(&PerfData::read(scratch.path("perf.data")));
    records.into_iter().map(|record| output.mapping(record)).collect()
}

#[test]
fn of_very_many_functions_only_the_sampled_are_mapped_and_by_rising_address() {
    let mut recording = Recording::new();
    recording.comm(PID, PID, 0, "jit").anon(PID, 0, CODE, CODE_SIZE).marker_of(PID, 0, PID);
    let mut dump = many_functions(20_000);
    dump.load(at(2), CODE + 16 * 7 - 8, "over half of f7", &NOPS[..16]);
    for (time, offset) in (5000..).zip([16 * 900, 16 * 7, 16 * 7 + 8, 0]) {
        recording.sample(PID, at(time), CODE + offset);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    let injected = scratch.inject(&["--pack"]);
    assert_eq!(perf().names(&injected.output), ["f900", "over half of f7", "f7", "f0"]);
    let starts: Vec<_> =
        added(&scratch, &injected).iter().map(|mapping| mapping.start - CODE).collect();
    assert_eq!(starts, [0, 16 * 7, 16 * 7 - 8, 16 * 900]);
}

#[test]
fn code_that_was_replaced_before_the_recording_has_a_file_but_no_mapping() {
    let mut dump = dump_of(PID, "gone");
    dump.load(at(2), A, "present", &NOPS).load(at(3), B, "unsampled", &NOPS);
    let mut recording = Recording::new();
    recording.comm(PID, PID, 0, "jit").anon(PID, 0, CODE, CODE_SIZE).marker_of(PID, 0, PID);
    let scratch = Scratch::with(recording.sample(PID, at(5000), A), &[&dump]);
    let injected = assert_names(&scratch, &[], &["present"]);
    assert_eq!(injected.json["elf_files"], 3);
    assert_eq!(added(&scratch, &injected).len(), 2);
}

#[test]
fn thousands_of_files_for_replaced_code_get_advice() {
    let mut dump = Dump::new(PID);
    for number in 0..=5000 {
        dump.load(at(1) + number, A, format!("f{number}"), &NOPS[..16]);
    }
    let mut recording = Recording::new();
    recording.comm(PID, PID, 0, "jit").anon(PID, 0, CODE, CODE_SIZE).marker_of(PID, 0, PID);
    let scratch = Scratch::with(recording.sample(PID, at(5000), A), &[&dump]);
    let injected = scratch.inject(&["--strict"]);
    assert_eq!(injected.warnings(), ["files-unneeded"]);
    assert!(injected.stderr.contains("5000 of the 5001 ELF files"), "{injected:?}");
    for flag in ["--only-sampled", "--pack"] {
        assert_eq!(scratch.inject(&[flag]).stderr, "");
    }
}

#[test]
fn a_process_that_forks_often_has_little_mapped_at_each_fork() {
    let mut recording = Recording::new();
    let mut wanted = Vec::new();
    recording.jit_process(PID);
    for round in 0..200 {
        let (time, child) = (at(2 + round), CHILD + round as u32);
        recording.sample(PID, time, CODE).sample(PID, time + 1, CODE + 16 * round).fork(
            PID,
            time + 2,
            child,
        );
        recording.sample(child, time + 3, CODE + 16 * round);
        wanted.extend([0, round, round].map(|number| format!("f{number}")));
    }
    let scratch = Scratch::with(&recording, &[&many_functions(1000)]);
    let injected = scratch.inject(&["--pack"]);
    for perf in perfs() {
        assert_eq!(perf.names(&injected.output), wanted);
    }
    assert_nothing_is_mapped_at(&added(&scratch, &injected), (0..200).map(|n| at(2 + n) + 2));
}

#[test]
fn with_dwarf_stacks_a_fork_copies_neither_code_nor_unwinding_data() {
    const FUNCTIONS: u64 = 5000;
    const FORKS: u64 = 21;
    let fields = field::USUAL | field::REGS_USER | field::STACK_USER;
    let event = Event { registers: 0xff_0fff, ..Event::new(fields) };
    let mut recording = Recording::with(Layout { events: vec![event], ..Layout::default() });
    recording.jit_process(PID);
    // Neighbours have frames of different sizes, so only the right data finds a caller.
    let frame = |number: u64| 8 * (1 + number % 5) as u8;
    let mut dump = Dump::new(PID);
    for number in 0..FUNCTIONS {
        unwinding::describe(&mut dump, at(1), frame(number));
        dump.load(at(1), CODE + 64 * number, format!("f{number}"), &unwinding::code(frame(number)));
    }
    let mut wanted = Vec::new();
    for round in 0..FORKS {
        let (time, child) = (at(2 + round), CHILD + round as u32);
        for (pid, time) in [(PID, time), (child, time + 2)] {
            let mut stack = vec![0; frame(round + 1).into()];
            stack.extend((CODE + 20).to_le_bytes());
            stack.resize(256, 0);
            let ip = CODE + 64 * (round + 1) + 10;
            let registers = vec![0, 0, 0, 0, 0, 0, 0, 0x7ffe_0000_0000, ip];
            recording.full_sample(&Sample { registers, stack, ..Sample::new(pid, time, ip) });
            wanted.push(format!("f{} f0", round + 1));
            if pid == PID {
                recording.fork(PID, time + 1, child);
            }
        }
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    let injected = scratch.inject(&["--only-sampled"]);
    for perf in perfs() {
        let stacks = perf.stacks(&injected.output).into_iter().map(|mut sample| {
            sample.frames.retain(|name| name != UNKNOWN);
            // The made-up call chain holds the sampled address, and unwinding finds it again.
            sample.frames.dedup();
            sample.frames.join(" ")
        });
        assert_eq!(stacks.collect::<Vec<_>>(), wanted, "{perf:?}");
    }
    assert_nothing_is_mapped_at(&added(&scratch, &injected), (0..FORKS).map(|n| at(2 + n) + 1));
}

/// Replays the mappings that were added to the parent, as perf does.
fn assert_nothing_is_mapped_at(added: &[Mapping], forks: impl Iterator<Item = u64>) {
    let mut mapped: Vec<u64> = Vec::new();
    let mut mappings = added.iter().filter(|mapping| mapping.pid == PID).peekable();
    for fork in forks {
        while let Some(mapping) = mappings.next_if(|mapping| mapping.time <= fork) {
            mapped.retain(|start| !(mapping.start..mapping.start + mapping.size).contains(start));
            mapped.extend((mapping.path_text() != "//anon").then_some(mapping.start));
        }
        assert_eq!(mapped, [0; 0], "at {fork}");
    }
}

#[test]
fn many_containers_each_get_their_own_dump_and_map() {
    for (is_randomised, is_attached) in [(true, false), (true, true), (false, false)] {
        let (scratch, mut recording) = (Scratch::new(), Recording::new());
        let mut wanted = Vec::new();
        for number in 0..30 {
            let (pid, begun) = (PID + number as u32, at(10 * number));
            let code = CODE + u64::from(is_randomised) * number * CODE_SIZE;
            let shown = if is_attached { 0 } else { begun };
            if is_attached {
                recording.comm(pid, pid, 0, "jit")
            } else {
                recording.exec(pid, begun, "jit")
            };
            recording.marker(pid, shown, "/nonexistent/jit-1.dump").anon(pid, shown, code, 0x1000);
            let folder = format!("files/{}", number * 7 % 30);
            let mut dump = Dump { time: begun, ..Dump::new(1) };
            wanted.push(format!("dumped {number}"));
            scratch.write(
                format!("{folder}/jit-1.dump"),
                dump.load(begun + 5, code, wanted.last().unwrap(), &NOPS).bytes(),
            );
            recording.sample(pid, at(1000 + number), code);
            if is_randomised {
                wanted.push(format!("listed {number}"));
                scratch.write(
                    format!("{folder}/perf-1.map"),
                    format!("{:x} 40 listed {number}\n", code + 64),
                );
                recording.sample(pid, at(1000 + number) + 1, code + 64);
            }
        }
        recording.write(scratch.path("perf.data"));
        let injected = scratch.inject(&["--jit-dir", "files"]);
        assert_eq!(perf().names(&injected.output), wanted, "{is_randomised} {is_attached}");
    }
}
