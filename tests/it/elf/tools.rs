//! The ELF files, as binutils, elfutils, LLVM, gdb and perf read them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::unwinding::SIZE;
use crate::support::*;

/// More than one compile unit holds, and more than perf's limit of failed line lookups.
const COUNT: u64 = 140;
/// The functions that are looked at closely: the ends of the file and of its compile units.
const CHOSEN: [u64; 4] = [0, 63, 64, COUNT - 1];
const SPACING: u64 = 0x1003;

#[derive(Clone, Copy, Debug)]
struct Shape {
    /// Whether the recording has stack copies, which call for the anchored layout.
    is_unwound: bool,
    is_packed: bool,
}

fn shapes() -> impl Iterator<Item = Shape> {
    (0..4).map(|bits| Shape { is_unwound: bits & 1 != 0, is_packed: bits & 2 != 0 })
}

fn start(index: u64) -> u64 {
    CODE + index * SPACING
}

fn name(index: u64) -> String {
    format!("JS:*work{index} größe.js")
}

fn frame(index: u64) -> u8 {
    8 * (1 + index % 12) as u8
}

/// Offsets in a function, and the place of each.
fn places(index: u64) -> [(u64, Option<String>); 6] {
    let (own, inlined) = (format!("/src/größe.js:{}", index + 1), "/src/lib.js:70000".to_owned());
    let (own, inlined) = (Some(own), Some(inlined));
    [(0, None), (4, own.clone()), (9, own), (10, inlined.clone()), (20, None), (SIZE - 1, inlined)]
}

fn dump(has_code: bool) -> Dump {
    let mut dump = Dump::new(PID);
    for index in 0..COUNT {
        let rows = [
            (start(index) + 4, index as i32 + 1, "/src/größe.js"),
            (start(index) + 10, 70_000, "/src/lib.js"),
            (start(index) + 20, 0, "/src/lib.js"),
            (start(index) + 30, 70_000, "/src/lib.js"),
        ];
        dump.lines(at(1), start(index), &rows);
        unwinding::describe(&mut dump, at(1), frame(index));
        let code = if has_code { unwinding::code(frame(index)) } else { Vec::new() };
        dump.load_sized(at(1), start(index), SIZE, name(index), &code);
    }
    dump
}

fn all_places() -> impl Iterator<Item = (u64, Option<String>)> {
    (0..COUNT).flat_map(|index| places(index).map(|(offset, place)| (start(index) + offset, place)))
}

struct Written {
    scratch: Scratch,
    injected: Injected,
    mappings: Vec<Mapping>,
}

impl Written {
    /// Injects `dump` into a recording with a sample at each of `ips`.
    fn new(shape: Shape, dump: &Dump, ips: impl IntoIterator<Item = u64>) -> Self {
        let stack_copies = if shape.is_unwound { field::REGS_USER | field::STACK_USER } else { 0 };
        let events = vec![Event::new(field::USUAL | stack_copies)];
        let mut recording = Recording::with(Layout { events, ..Layout::default() });
        recording.jit_process(PID);
        for (number, ip) in (0..).zip(ips) {
            recording.sample(PID, at(2 + number), ip);
        }
        let scratch = Scratch::with(&recording, &[dump]);
        let injected = scratch.inject(if shape.is_packed { &["--pack"] } else { &[] });
        let mut mappings = injected.data().mappings();
        mappings.retain(|mapping| mapping.build_id.is_some() && mapping.is_executable());
        Self { scratch, injected, mappings }
    }

    fn usual(shape: Shape, has_code: bool) -> Self {
        Self::new(shape, &dump(has_code), all_places().map(|(ip, _)| ip))
    }

    fn mapping(&self, index: u64) -> &Mapping {
        self.mappings.iter().find(|mapping| mapping.start == start(index)).unwrap()
    }

    fn file(&self, index: u64) -> PathBuf {
        self.mapping(index).path_text().into()
    }

    /// The output of a tool that must have nothing to complain of.
    #[track_caller]
    fn read(&self, tool: &str, args: &[&str], file: &Path) -> String {
        let mut command = self.scratch.program(tool);
        let run = Run::of(command.env("LC_ALL", "C.UTF-8").args(args).arg(file)).success();
        assert_eq!(run.stderr, "", "{tool} {args:?}");
        run.stdout
    }

    /// A function's address in its file.
    fn address(&self, index: u64) -> u64 {
        let symbols = self.read("nm", &["-S"], &self.file(index));
        let row = symbols.lines().find(|row| row.ends_with(&name(index))).unwrap();
        let mut numbers = row.split(' ').map(|word| u64::from_str_radix(word, 16));
        let (address, size) = (numbers.next().unwrap(), numbers.next().unwrap());
        assert_eq!(size, Ok(SIZE));
        address.unwrap()
    }
}

#[test]
fn checkers_find_no_fault() {
    need(&["readelf", "objdump", "eu-elflint", "llvm-dwarfdump"]);
    for (shape, has_code) in shapes().flat_map(|shape| [(shape, true), (shape, false)]) {
        let written = Written::usual(shape, has_code);
        let file = written.file(0);
        let everything = written.read("readelf", &["--all", "--debug-dump", "--wide"], &file);
        let id = written.mapping(0).build_id.iter().flatten().map(|byte| format!("{byte:02x}"));
        assert!(everything.contains(&format!("Build ID: {}", id.collect::<String>())));
        assert!(written.read("objdump", &["-t", "-T"], &file).contains(&name(0)));
        written.read("llvm-dwarfdump", &["--verify"], &file);
        // For samply, an anchored pack's first segment claims the offsets that its mappings state.
        let mut bytes = written.scratch.read(&file);
        if shape.is_unwound && shape.is_packed {
            const FIRST_FILE_SIZE: usize = 64 + 32;
            bytes[FIRST_FILE_SIZE..][..8].fill(0);
        }
        let file = written.scratch.write("linted", bytes);
        let lint = Run::of(written.scratch.program("eu-elflint").arg("--strict").arg(&file));
        assert_eq!(lint.stdout.trim(), "No errors", "{shape:?} {has_code}");
    }
}

#[test]
fn three_addr2lines_give_each_byte_its_name_and_line() {
    need(&["nm", "addr2line", "eu-addr2line", "llvm-addr2line"]);
    for (shape, has_code) in shapes().flat_map(|shape| [(shape, true), (shape, false)]) {
        let written = Written::usual(shape, has_code);
        for index in CHOSEN {
            let (address, places) = (written.address(index), places(index));
            let asked = places.each_ref().map(|(offset, _)| format!("{:#x}", address + offset));
            for tool in ["addr2line", "eu-addr2line", "llvm-addr2line"] {
                let mut command = written.scratch.program(tool);
                let text = output_of(command.arg("-fe").arg(written.file(index)).args(&asked));
                let rows: Vec<_> = text.lines().collect();
                assert_eq!(rows.len(), 2 * places.len());
                for (answer, (_, place)) in rows.chunks(2).zip(&places) {
                    let has_line = !answer[1].ends_with(":0") && !answer[1].ends_with(":?");
                    let found = (answer[0], has_line.then_some(answer[1]));
                    assert_eq!(found, (&*name(index), place.as_deref()), "{tool}, {shape:?}");
                }
            }
        }
    }
}

#[test]
fn objdump_and_gdb_show_code_with_its_lines() {
    need(&["nm", "objdump", "gdb"]);
    for shape in shapes() {
        let written = Written::usual(shape, true);
        for index in [0, COUNT - 1] {
            let (file, address) = (written.file(index), written.address(index));
            let instruction = format!("sub    ${:#x},%rsp", frame(index));
            let from = format!("--start-address={address}");
            let to = format!("--stop-address={}", address + SIZE);
            let text = written.read("objdump", &["-dl", &from, &to], &file);
            let line = format!("/src/größe.js:{}\n", index + 1);
            assert!(text.contains(&instruction) && text.contains(&line), "{shape:?}: {text}");
            assert_eq!(text.matches("nop").count() as u64, SIZE - 4, "{shape:?}: {text}");

            let (show, place) = (format!("x/i {address}"), format!("info line *{}", address + 4));
            let text = written.read("gdb", &["-nx", "-batch", "-ex", &show, "-ex", &place], &file);
            let line = format!("Line {} of \"/src/größe.js\"", index + 1);
            assert!(text.contains(&instruction) && text.contains(&line), "{shape:?}: {text}");
            assert!(text.contains(&name(index)), "{shape:?}: {text}");
        }
    }
}

#[test]
fn unwinding_rules_follow_the_code_into_the_file() {
    need(&["nm", "readelf"]);
    for shape in shapes() {
        let written = Written::usual(shape, true);
        for index in CHOSEN {
            let address = written.address(index);
            let text = written.read("readelf", &["-wF"], &written.file(index));
            let range = format!("pc={address:016x}..{:016x}", address + SIZE);
            let rules = text.split("\n\n").find(|entry| entry.contains(&range)).expect(&range);
            let rule = format!("{:016x} rsp+{} ", address + 4, frame(index) + 8);
            assert!(rules.contains(&rule), "{shape:?}: {rules}");
        }
    }
}

#[test]
fn perf_finds_names_lines_and_code_in_every_layout() {
    for (shape, has_code) in shapes().flat_map(|shape| [(shape, true), (shape, false)]) {
        let ips = CHOSEN.iter().flat_map(|&index| places(index).map(|(at, _)| start(index) + at));
        let written = Written::new(shape, &dump(has_code), ips);
        let data = &written.injected.output;
        let names: Vec<_> = CHOSEN.iter().flat_map(|&index| vec![name(index); 6]).collect();
        let lines: Vec<_> = CHOSEN.iter().flat_map(|&index| places(index).map(|it| it.1)).collect();
        for perf in perfs() {
            let context = format!("{shape:?}, code: {has_code}, {perf:?}");
            assert_eq!(perf.names(data), names, "{context}");
            assert_eq!(perf.lines(data), lines, "{context}");
            let text = perf.try_run("annotate", data, &["--stdio", "-s", &name(64)]).stdout;
            // perf's own disassembler and objdump space their operands differently.
            let instruction = format!("${:#x},%rsp", frame(64));
            assert_eq!(
                text.replace(", ", ",").contains(&instruction),
                has_code,
                "{context}: {text}"
            );
            let instructions = text.lines().filter(|row| row.trim().starts_with(char::is_numeric));
            assert_eq!(instructions.count() as u64, if has_code { SIZE - 3 } else { 0 }, "{text}");
        }
    }
}

#[test]
fn the_first_byte_of_a_function_without_code_has_its_line() {
    let mut dump = Dump::new(PID);
    dump.lines(at(1), CODE, &[(CODE, 7, "/a.lua")]).load_sized(at(1), CODE, SIZE, "trace", &[]);
    for shape in shapes() {
        let data = Written::new(shape, &dump, [CODE]);
        for perf in perfs() {
            let lines = perf.lines(&data.injected.output);
            assert_eq!(lines, [Some("/a.lua:7".to_owned())], "{shape:?}, {perf:?}");
        }
    }
}

#[test]
fn many_samples_without_a_line_do_not_cost_the_others_theirs() {
    let last = COUNT - 1;
    let mut mixed = Dump::new(PID);
    for index in 0..COUNT {
        if index == last {
            mixed.lines(at(1), start(last), &[(start(last) + 4, COUNT as i32, "/src/größe.js")]);
        }
        mixed.load(at(1), start(index), name(index), &NOPS);
    }
    for (shape, dump) in shapes().flat_map(|shape| [(shape, mixed.clone()), (shape, dump(true))]) {
        if shape.is_packed {
            let written =
                Written::new(shape, &dump, (0..COUNT).map(start).chain([start(last) + 4]));
            for perf in perfs() {
                let mut lines = perf.lines(&written.injected.output);
                assert_eq!(lines.pop().unwrap(), places(last)[1].1, "{shape:?}, {perf:?}");
                assert_eq!(lines, vec![None; COUNT as usize]);
            }
        }
    }
}

#[test]
fn the_build_id_is_a_hash_of_the_file_whether_small_or_large() {
    let mut dump = Dump::new(PID);
    let large: Vec<u8> = (0..600_000u32).map(|number| (number % 251) as u8).collect();
    dump.load(at(1), start(0), "small", &NOPS).load(at(1), start(1), "large", &large);
    for shape in shapes() {
        let written = Written::new(shape, &dump, [start(0), start(1)]);
        for (index, code) in [(0, &NOPS[..]), (1, &large)] {
            let mut bytes = written.scratch.read(written.file(index));
            assert!(memchr::memmem::find(&bytes, code).is_some());
            let id = written.mapping(index).build_id.as_ref().unwrap();
            let at = memchr::memmem::find(&bytes, id).unwrap();
            bytes[at..at + 20].fill(0);
            assert_eq!(blake3::hash(&bytes).as_bytes()[..20], id[..], "{shape:?}");
        }
    }
}

#[test]
fn functions_with_the_same_code_get_different_ids() {
    let mut dump = Dump::new(PID);
    for (index, (name, line)) in (0..).zip([("a", 1), ("b", 1), ("a", 2)]) {
        dump.lines(at(1), start(index), &[(start(index), line, "/a.py")]);
        dump.load(at(1), start(index), name, &NOPS);
    }
    let written = Written::new(Shape { is_unwound: false, is_packed: false }, &dump, [start(0)]);
    let ids: BTreeSet<_> = (0..3).map(|index| &written.mapping(index).build_id).collect();
    assert_eq!(ids.len(), 3);
}

#[test]
fn a_call_that_leaves_the_file_is_not_named_after_a_function_in_it() {
    need(&["objdump"]);
    let mut dump = Dump::new(PID);
    let call_far_ahead = [0xe8, 0, 0, 0, 0x10];
    dump.load(at(1), start(0), "caller", &call_far_ahead).load(at(1), start(1), "other", &NOPS);
    for shape in shapes() {
        let written = Written::new(shape, &dump, [start(0), start(1)]);
        let text = written.read("objdump", &["-d"], &written.file(0));
        assert!(text.contains(" <elsewhere"), "{shape:?}: {text}");
    }
}

#[test]
fn the_gaps_between_functions_take_no_room() {
    let written = Written::usual(Shape { is_unwound: true, is_packed: true }, true);
    let size = |index| (written.file(index), written.file(index).metadata().unwrap().len());
    let files: BTreeMap<_, _> = (0..COUNT).map(size).collect();
    assert_eq!(files.len(), 1);
    assert!(files.values().sum::<u64>() < COUNT * SPACING / 4, "{files:?}");
}

#[test]
fn a_function_is_linked_where_it_ran_unless_it_is_in_a_plain_pack() {
    need(&["nm"]);
    for (shape, has_code) in shapes().flat_map(|shape| [(shape, true), (shape, false)]) {
        let written = Written::usual(shape, has_code);
        let is_linked_where_it_ran = shape.is_unwound || !shape.is_packed;
        for index in CHOSEN {
            assert_eq!(written.address(index) == start(index), is_linked_where_it_ran, "{shape:?}");
        }
    }
}

#[test]
fn a_function_keeps_its_lines_wherever_it_moves() {
    // A shared object can give perf 7.3 the lines of no more than 64 KiB.
    for (size, has_code) in [(64, true), (64, false), (0x1_0000, true), (0x1_0001, true)] {
        let code = if has_code { vec![0x90; size as usize] } else { Vec::new() };
        let moved = CODE + 0x2_0000;
        let mut dump = Dump::new(PID);
        dump.lines(at(1), CODE, &[(CODE, 7, "/a.lua"), (CODE + size - 1, 9, "/a.lua")]);
        dump.load_sized(at(1), CODE, size, "mover", &code).moved(at(3) + 1, CODE, moved, size, 0);
        for shape in shapes() {
            let written =
                Written::new(shape, &dump, [CODE, CODE + size - 1, moved, moved + size - 1]);
            let data = &written.injected.output;
            let expected = [7, 9, 7, 9].map(|line| Some(format!("/a.lua:{line}")));
            for perf in perfs() {
                let context = format!("{size} bytes, code: {has_code}, {shape:?}, {perf:?}");
                assert_eq!(perf.names(data), ["mover"; 4], "{context}");
                assert_eq!(perf.lines(data), expected, "{context}");
            }
        }
    }
}
