//! The names that `perf annotate` and objdump give to the targets of calls and jumps.

mod by_function;
mod crowded;
mod recorded;

use std::path::Path;

use crate::support::*;

const FAR: u64 = CODE + 0x8_0000;
const LIBRARY: u64 = 0x40_0000;

/// x86-64 code for `start` that calls each of `targets`, and then jumps to it.
fn caller(start: u64, targets: &[u64]) -> Vec<u8> {
    let mut code = Vec::new();
    for target in targets {
        for opcode in [0xe8, 0xe9] {
            let next = start + code.len() as u64 + 5;
            code.push(opcode);
            code.extend((target.wrapping_sub(next) as u32).to_le_bytes());
        }
    }
    code
}

fn process(is_unwound: bool) -> Recording {
    let stack_copies = if is_unwound { field::REGS_USER | field::STACK_USER } else { 0 };
    let events = vec![Event::new(field::USUAL | stack_copies)];
    let mut recording = Recording::with(Layout { events, ..Layout::default() });
    recording.jit_process(PID);
    recording
}

/// The name in a row of objdump's, or "" if it has none.
fn name_in(row: &str) -> &str {
    let name = row.split_once('<').and_then(|(_, rest)| rest.rsplit_once('>'));
    name.map(|(name, _)| name).filter(|name| !name.starts_with("elsewhere")).unwrap_or("")
}

/// Checks the names of the targets of a [`caller`], in perf's plain view and in that of its TUI.
#[track_caller]
fn check(perf: &Perf, data: &Path, symbol: &str, expected: &[&str]) {
    if !perf.can_annotate_calls() {
        return;
    }
    let text = perf.run("annotate", data, &["--stdio", "-s", symbol]);
    for mnemonic in [" call ", " jmp "] {
        let shown: Vec<_> = operands(&text, mnemonic).map(name_in).collect();
        assert_eq!(shown, expected, "{perf:?}: {text}");
    }
    // Here perf may drop the offset, and shows most jumps as numbers.
    let text = perf.run("annotate", data, &["--stdio2", "-s", symbol]);
    let function = |name: &str| name.split('+').next().unwrap().replace("elsewhere", "");
    let expected: Vec<_> = expected.iter().map(|name| function(name)).collect();
    let calls: Vec<_> = operands(&text, " call ").map(function).collect();
    assert_eq!(calls, expected, "{perf:?}: {text}");
    for (jump, expected) in operands(&text, " jmp ").zip(expected) {
        let is_number = u64::from_str_radix(jump, 16).is_ok();
        let name = if jump.contains('<') { name_in(jump) } else { jump };
        assert!(is_number || function(name) == expected, "{perf:?}: {text}");
    }
}

fn operands<'text>(text: &'text str, mnemonic: &str) -> impl Iterator<Item = &'text str> {
    text.lines().filter_map(move |row| Some(row.split_once(mnemonic)?.1.trim()))
}

/// Hands `judge` the output of every mode, with and without stack copies.
fn in_every_mode(make: impl Fn(Recording) -> Scratch, judge: impl Fn(&Perf, &Path)) {
    need(&["objdump"]);
    for is_unwound in [false, true] {
        let scratch = make(process(is_unwound));
        for mode in COMPILATION_MODES {
            println!("{mode:?}, stack copies: {is_unwound}");
            let injected = scratch.inject(mode);
            perfs_for(mode).into_iter().for_each(|perf| judge(perf, &injected.output));
        }
    }
}

#[test]
fn calls_and_jumps_name_jit_code_and_nothing_else() {
    let after = CODE + 0x1000 + 70;
    let targets = [CODE, after, FAR, FAR + 0x21, FAR + 0x1000, FAR + 0x2000, 0x1234];
    let make = |mut recording: Recording| {
        let mut dump = Dump::new(PID);
        dump.load(at(1), CODE, "before", &NOPS).load(at(1), FAR, "cold stub", &NOPS);
        dump.load(at(2), CODE + 0x1000, "hot", &caller(CODE + 0x1000, &targets));
        dump.load(at(3), after, "reported after", &NOPS);
        recording.sample(PID, at(4), CODE + 0x1000).sample(PID, at(5), after);
        let scratch = Scratch::with(&recording, &[&dump]);
        scratch.write(format!("perf-{PID}.map"), format!("{:x} 10 listed\n", FAR + 0x2000));
        scratch
    };
    in_every_mode(make, |perf, data| {
        let names = ["before", "reported after", "cold stub", "cold stub+0x21", "", "listed", ""];
        check(perf, data, "hot", &names);
        assert_eq!(perf.names(data), ["hot", "reported after"]);
    });
}

#[test]
fn a_target_is_named_after_what_lay_there_while_its_caller_ran() {
    let [freed_later, replaced_meanwhile, reported_late, used_later] =
        [0, 1, 2, 3].map(|number| FAR + 0x100 * number);
    let targets = [freed_later, replaced_meanwhile, reported_late, used_later];
    for exits in [false, true] {
        let make = |mut recording: Recording| {
            let mut dump = Dump::new(PID);
            dump.load(at(1), freed_later, "older", &NOPS).load(at(1), reported_late, "dead", &NOPS);
            dump.load(at(2), freed_later, "true", &NOPS);
            dump.load(at(2), replaced_meanwhile, "first", &NOPS);
            dump.load(at(3), CODE, "hot", &caller(CODE, &targets));
            dump.load(at(4), reported_late, "late", &NOPS);
            dump.load(at(6), replaced_meanwhile, "second", &NOPS);
            dump.load(at(8), freed_later, "newer", &NOPS).load(at(8), used_later, "later", &NOPS);
            recording.sample(PID, at(5), CODE).sample(PID, at(7), CODE);
            recording.sample(PID, at(9), freed_later);
            if exits {
                recording.exit(PID, at(10));
            }
            Scratch::with(&recording, &[&dump])
        };
        let scratch = make(process(false));
        for mode in [&[][..], &["--pack"]] {
            let data = scratch.inject(mode).output;
            for perf in perfs_for(mode) {
                check(perf, &data, "hot", &["true", "", "", ""]);
                assert_eq!(perf.names(&data), ["hot", "hot", "newer"]);
            }
        }
    }
}

/// Builds a library whose offsets are its addresses, and gives that of each of `functions`.
fn build_library<const N: usize>(scratch: &Scratch, functions: [&str; N]) -> [u64; N] {
    need(&["cc", "nm"]);
    let source = functions.map(|name| format!("int {name}(int x) {{ return x * x + 1; }}\n"));
    scratch.write("library.c", source.concat());
    output_of(scratch.program("cc").args(["-shared", "-o", "library.so", "library.c"]));
    let listed = output_of(scratch.program("nm").arg("library.so"));
    functions.map(|name| {
        let row = listed.lines().find(|row| row.ends_with(&format!(" T {name}"))).unwrap();
        u64::from_str_radix(&row[..16], 16).unwrap()
    })
}

#[test]
fn native_functions_are_named_and_builtins_through_a_second_mapping() {
    const SECOND: u64 = 0x6000_0000;
    let library = Scratch::new();
    let [builtin, native] = build_library(&library, ["builtin", "_ZN2v84HeapEi"]);
    let path = library.path("library.so");
    let targets = [SECOND + builtin - 0x1000, LIBRARY + native, LIBRARY + 0x1_0000, LIBRARY + 8];
    let make = |mut recording: Recording| {
        let path = path.to_str().unwrap();
        recording.file(PID, at(1), LIBRARY, 0x2000, path);
        recording
            .mmap2(&Mapping { offset: 0x1000, ..Mapping::new(PID, at(1), SECOND, 0x1000, path) });
        recording.file(PID, at(1), LIBRARY + 0x1_0000, 0x2000, "/absent/library.so");
        let mut dump = Dump::new(PID);
        dump.load(at(2), LIBRARY + builtin, "Builtin:Add", &NOPS[..8]);
        dump.load(at(3), CODE, "hot", &caller(CODE, &targets));
        recording.sample(PID, at(4), CODE);
        Scratch::with(&recording, &[&dump])
    };
    in_every_mode(make, |perf, data| {
        if perf.can_annotate_calls() {
            let text = perf.annotate(data, "hot");
            let names: Vec<_> = operands(&text, " call ").map(name_in).collect();
            assert_eq!(names, ["Builtin:Add", "v8::Heap(int)", "", ""], "{text}");
        }
    });
}

#[test]
fn a_pack_lies_where_perf_finds_no_other_function() {
    // In a pack at address 0, the call's target would be the start of `bystander`.
    let library = Scratch::new();
    let [bystander] = build_library(&library, ["bystander"]);
    let target = CODE + LIBRARY + bystander - 0x110;
    let mut recording = process(false);
    recording.file(PID, at(1), LIBRARY, 0x2000, library.path("library.so").to_str().unwrap());
    recording.anon(PID, at(1), target, 0x1000).sample(PID, at(3), CODE);
    let mut dump = Dump::new(PID);
    dump.load(at(2), CODE, "hot", &caller(CODE, &[target])).load(at(2), target, "callee", &NOPS);
    let data = Scratch::with(&recording, &[&dump]).inject(&["--pack"]);
    perfs().iter().for_each(|perf| check(perf, &data.output, "hot", &["callee"]));
}

#[test]
fn calls_into_a_function_with_a_vast_name_take_little_room() {
    let targets: Vec<_> = (0..2000).map(|offset| FAR + offset).collect();
    let mut dump = Dump::new(PID);
    dump.load(at(1), FAR, "n".repeat(100_000), &[0x90; 2000]);
    dump.load(at(1), CODE, "hot", &caller(CODE, &targets));
    let scratch = Scratch::with(process(false).sample(PID, at(2), CODE), &[&dump]);
    scratch.inject(&["--only-sampled"]);
    assert!(scratch.read(&scratch.elves()[0]).len() < 1 << 20);
}
