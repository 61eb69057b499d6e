//! `--only-sampled`, `--pack` and the default: which files are written, and that perf cannot tell.

mod files;
mod names;
mod second_run;
mod stacks;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::support::*;
use object::{Object, ObjectSymbol, SymbolKind};

/// The functions in an ELF file, in order of address.
fn symbols(path: &Path) -> Vec<String> {
    let bytes = fs::read(path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let mut all: Vec<_> = file.symbols().filter(|found| found.kind() == SymbolKind::Text).collect();
    all.sort_by_key(ObjectSymbol::address);
    all.iter().map(|symbol| symbol.name().unwrap().to_owned()).collect()
}

/// The functions in each ELF file of `scratch`, by the file's name.
fn contents(scratch: &Scratch) -> BTreeMap<String, Vec<String>> {
    let name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    scratch.elves().iter().map(|path| (name(path), symbols(path))).collect()
}

/// The same without the names, sorted.
fn groups(scratch: &Scratch) -> Vec<Vec<String>> {
    let mut groups: Vec<_> = contents(scratch).into_values().collect();
    groups.sort();
    groups
}

fn remove_elves(scratch: &Scratch) {
    scratch.elves().iter().for_each(|path| fs::remove_file(path).unwrap());
}

fn process() -> Recording {
    let mut recording = Recording::new();
    recording.jit_process(PID);
    recording
}

/// As `--call-graph dwarf` records on x86-64.
fn process_with_stack_copies() -> Recording {
    let fields = field::USUAL | field::REGS_USER | field::STACK_USER;
    let event = Event { registers: 0xff_0fff, ..Event::new(fields) };
    let mut recording = Recording::with(Layout { events: vec![event], ..Layout::default() });
    recording.jit_process(PID);
    recording
}

/// A sample whose stack pointer leads to `stack`.
fn stack_sample(pid: u32, time: u64, ip: u64, stack: Vec<u8>) -> Sample {
    let registers = vec![0, 0, 0, 0, 0, 0, 0, 0x7ffe_0000_0000, ip];
    Sample { registers, stack, ..Sample::new(pid, time, ip) }
}

/// The address of the `number`th of a row of 64-byte functions.
fn slot(number: u64) -> u64 {
    CODE + 64 * number
}

/// A dump that loads `names` in a row at `at(1)`.
fn dump_of(names: &[&str]) -> Dump {
    let mut dump = Dump::new(PID);
    for (number, name) in (0..).zip(names) {
        dump.load(at(1), slot(number), name, &NOPS);
    }
    dump
}
