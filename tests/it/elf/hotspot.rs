//! hotspot reads perf.data with its own parser, which must give each sample its function.

use std::collections::HashMap;
use std::path::Path;

use crate::support::*;

/// The kinds of message in the stream of hotspot 1.3.
const LOCATION: u8 = 3;
const SYMBOL: u8 = 4;
const STRING: u8 = 5;
const SAMPLE: u8 = 13;

/// The name of each sample's innermost function.
fn names(scratch: &Scratch, recording: &Path) -> Vec<String> {
    let mut parser = scratch.program(hotspot_parser());
    let stream = Run::of(parser.arg("--input").arg(recording)).stdout_bytes;
    let mut strings = HashMap::new();
    let mut parents = HashMap::new();
    let mut symbols = HashMap::new();
    let mut names = Vec::new();
    let mut rest = &stream[16..];
    while !rest.is_empty() {
        let message;
        (message, rest) = rest[4..].split_at(Endian::Little.u32(rest, 0) as usize);
        let number = |offset| Endian::Big.u32(message, offset);
        match message[0] {
            STRING => _ = strings.insert(number(1), String::from_utf8_lossy(&message[9..])),
            LOCATION => _ = parents.insert(number(1), number(message.len() - 4)),
            SYMBOL => _ = symbols.insert(number(1), number(5)),
            SAMPLE => {
                let name = symbols.get(&parents[&number(25)]).and_then(|name| strings.get(name));
                names.push(name.map_or(UNKNOWN, |name| name).to_owned());
            }
            _ => {}
        }
    }
    names
}

fn process(fields: u64) -> Recording {
    let events = vec![Event { registers: 0xff_0fff, ..Event::new(field::USUAL | fields) }];
    let mut recording = Recording::with(Layout { events, ..Layout::default() });
    recording.jit_process(PID);
    recording
}

#[test]
fn a_reused_address_gets_the_name_of_each_function_in_turn() {
    let turns = [("one", 0), ("same line", 0), ("bare", 0), ("bare too", 0), ("shifted", 8)];
    let mut recording = process(0);
    let mut dump = Dump::new(PID);
    for (turn, (name, offset)) in (1..).zip(turns) {
        if !name.starts_with("bare") {
            dump.lines(at(2 * turn), CODE + offset, &[(CODE + offset, 7, "/a.js")]);
        }
        dump.load(at(2 * turn), CODE + offset, name, &NOPS);
        recording.sample(PID, at(2 * turn + 1), CODE + 16);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    for mode in MODES_WITHOUT_PACKS {
        assert_eq!(names(&scratch, &scratch.inject(mode).output), turns.map(|turn| turn.0));
    }
}

#[test]
fn a_moved_function_keeps_its_name() {
    let mut dump = Dump::new(PID);
    dump.lines(at(1), CODE, &[(CODE, 7, "/a.js")]).load(at(1), CODE, "mover", &NOPS);
    dump.moved(at(3), CODE, CODE + 0x1000, 64, 0);
    let mut recording = process(0);
    recording.sample(PID, at(2), CODE + 1).sample(PID, at(4), CODE + 0x1002);
    let scratch = Scratch::with(&recording, &[&dump]);
    for mode in MODES_WITHOUT_PACKS {
        assert_eq!(names(&scratch, &scratch.inject(mode).output), ["mover"; 2]);
    }
}

#[test]
fn functions_that_share_an_anchored_file_keep_their_names() {
    let mut recording = process(field::REGS_USER | field::STACK_USER);
    let mut dump = Dump::new(PID);
    let expected: Vec<_> = (0..500).map(|number| format!("function{number}")).collect();
    for (number, name) in (0..).zip(&expected) {
        let start = CODE + 128 * (number * 7 % 500);
        dump.load(at(2 + number), start, name, &NOPS);
        recording.sample(PID, at(2 + number) + 1, start + 1);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    for mode in MODES {
        assert_eq!(names(&scratch, &scratch.inject(mode).output), expected, "{mode:?}");
    }
}
