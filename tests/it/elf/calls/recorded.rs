//! Real recordings, where objdump finds the calls and another reader of the dump says what they call.

use std::collections::BTreeSet;
use std::fs;

use linux_perf_data::jitdump::{JitDumpReader, JitDumpRecord};
use object::{Object, ObjectSegment};

use super::*;

struct Load {
    time: u64,
    start: u64,
    size: u64,
    name: String,
}

fn loads(dump: &Path) -> Vec<Load> {
    let mut reader = JitDumpReader::new(fs::File::open(dump).unwrap()).unwrap();
    let mut loads = Vec::new();
    while let Ok(Some(record)) = reader.next_record() {
        if let Ok(JitDumpRecord::CodeLoad(load)) = record.parse() {
            loads.push(Load {
                time: record.timestamp,
                start: load.code_addr,
                size: load.code_bytes.len() as u64,
                name: String::from_utf8_lossy(&load.function_name.as_slice()).into_owned(),
            });
        }
    }
    loads
}

/// The name that the dump gives to `address` at `time`, there or at another mapping of its file.
fn truth(loads: &[Load], mappings: &[Mapping], address: u64, time: u64) -> Option<String> {
    let mut addresses = vec![address];
    let holds = |it: &&Mapping| (it.start..it.start + it.size).contains(&address);
    if let Some(own) = mappings.iter().rfind(holds).filter(|it| !it.path.starts_with(b"//")) {
        let offset = address - own.start + own.offset;
        let others = mappings.iter().filter(|it| it.path == own.path && it.offset <= offset);
        addresses.extend(others.map(|it| it.start + offset - it.offset));
    }
    addresses.into_iter().find_map(|address| {
        let mut there = loads.iter().filter(|it| (it.start..it.start + it.size).contains(&address));
        let load = there.clone().rfind(|it| it.time <= time).or(there.next())?;
        Some(match address - load.start {
            0 => load.name.clone(),
            offset => format!("{}+{offset:#x}", load.name),
        })
    })
}

/// Returns the share of the direct calls in sampled functions that have a name. None may be wrong.
fn named_share(name: &str) -> f64 {
    need(&["objdump"]);
    let case = Case::unpack(name);
    let dump = case.files().into_iter().find(|file| file.ends_with(".dump")).unwrap();
    let loads = loads(&case.path(dump));
    let original = PerfData::read(case.path("perf.data")).mappings();
    let injected = case.inject(&["--pack", "--only-sampled"]);
    let mappings = injected.data().mappings();
    let (mut calls, mut named) = (0, 0);
    let mut judged = BTreeSet::new();
    for pack in case.elves() {
        let bytes = fs::read(&pack).unwrap();
        let base = object::File::parse(&*bytes).unwrap().segments().next().unwrap().address();
        let text = output_of(case.program("objdump").args(["-d", "--no-show-raw-insn"]).arg(&pack));
        // The function that is being read, and what to add to an address for the run-time one.
        let mut current: Option<(&Load, u64)> = None;
        for row in text.lines() {
            if row.ends_with(">:") {
                let address = u64::from_str_radix(&row[..16], 16).unwrap();
                let is_its = |it: &&Mapping| {
                    it.offset == address - base && Path::new(&it.path_text()) == pack
                };
                if let Some(mapping) = mappings.iter().find(is_its) {
                    let is_it = |it: &&Load| it.start == mapping.start && it.name == name_in(row);
                    current =
                        loads.iter().find(is_it).map(|it| (it, it.start.wrapping_sub(address)));
                }
            }
            let Some((_, operand)) = row.split_once("\tcall ") else { continue };
            let Ok(target) = u64::from_str_radix(operand.split_whitespace().next().unwrap(), 16)
            else {
                continue;
            };
            let Some((caller, shift)) = current else { continue };
            let (target, shown) = (target.wrapping_add(shift), name_in(operand));
            calls += 1;
            if shown.is_empty() {
                continue;
            }
            named += 1;
            if judged.insert((target, shown.to_owned())) {
                let expected = truth(&loads, &original, target, caller.time);
                assert_eq!(Some(shown), expected.as_deref(), "in {}: {row}", caller.name);
            }
        }
    }
    println!("{name}: {named} of {calls}");
    assert!(calls > 100, "{calls}");
    f64::from(named) / f64::from(calls)
}

#[test]
fn nearly_all_calls_of_node_20_are_named_and_none_wrongly() {
    assert!(named_share("node20-modules") >= 0.95);
}

#[test]
fn nearly_all_calls_of_node_26_are_named_and_none_wrongly() {
    assert!(named_share("node26-modules") >= 0.95);
}
