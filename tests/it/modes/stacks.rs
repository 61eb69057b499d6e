//! DWARF unwinding through packs.

use super::*;

/// Loads a function whose return address is always `words` words above the stack pointer.
fn load_with_frame(dump: &mut Dump, time: u64, start: u64, name: &str, words: u8) {
    let mut frames = dump.body();
    // A CIE for pc-relative FDEs: the frame starts at rsp + 8, and ends in the return address.
    frames.u32(20).u32(0).raw(b"\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0");
    // The section is taken to follow the code.
    frames.u32(20).u32(28).u32((NOPS.len() as u32 + 32).wrapping_neg()).u32(NOPS.len() as u32);
    let frames = frames.raw([0, 0x0e, 8 + 8 * words, 0, 0, 0, 0, 0]).u32(0).done();
    let back = |bytes: usize| (bytes as u32).wrapping_neg();
    let mut table = dump.body();
    table.raw([1, 0x1b, 0x03, 0x3b]).u32(back(frames.len() + 4)).u32(1);
    table.u32(back(frames.len() + NOPS.len())).u32(back(frames.len() - 24));
    dump.unwinding(time, &frames, &table.done()).load(time, start, name, &NOPS);
}

/// Adds a sample in the first of `frames`, each a function's address and the words in its frame.
fn sample(recording: &mut Recording, pid: u32, time: u64, frames: &[(u64, u8)]) {
    let mut stack = recording.body();
    let callers = frames[1..].iter().map(|(start, _)| start + 20).chain([0]);
    for ((_, words), caller) in frames.iter().zip(callers) {
        stack.u64s(&vec![0; usize::from(*words)]).u64(caller);
    }
    let stack = stack.u64s(&[0; 4]).done();
    recording.full_sample(&stack_sample(pid, time, frames[0].0 + 10, stack));
}

#[test]
fn stacks_last_through_reuse_moves_and_forks() {
    let (mut recording, mut dump) = (process_with_stack_copies(), Dump::new(PID));
    let functions = [("leaf", 1), ("idle", 2), ("old", 3), ("mid", 4), ("mover", 5), ("root", 6)];
    for (number, (name, words)) in (10..).zip(functions) {
        load_with_frame(&mut dump, at(1), slot(number), name, words);
    }
    let [leaf, _, reused, mid, mover, root] = [1, 2, 3, 4, 5, 6].map(|n| (slot(9 + n), n as u8));
    let child = PID + 1;
    sample(&mut recording, PID, at(2), &[leaf, reused, mid, mover, root]);
    recording.fork(PID, at(3), child);
    load_with_frame(&mut dump, at(4), reused.0, "new", 3);
    // The first move is never seen, and must not disturb the file that the load is in.
    dump.moved(at(5), mover.0, slot(2), 64, 4);
    sample(&mut recording, PID, at(6), &[leaf, reused, mid, root]);
    dump.moved(at(7), slot(2), slot(5), 64, 4);
    sample(&mut recording, PID, at(8), &[(slot(5), 5), mid, leaf, root]);
    sample(&mut recording, child, at(9), &[mid, reused, mover, root]);
    recording.anon(PID, at(10), CODE, CODE_SIZE);
    sample(&mut recording, PID, at(11), &[root, mid, reused, leaf]);
    let expected = [
        "leaf old mid mover root",
        "leaf new mid root",
        "mover mid leaf root",
        "mid old mover root",
        "root mid new leaf",
    ];

    let scratch = Scratch::with(&recording, &[&dump]);
    for mode in COMPILATION_MODES {
        remove_elves(&scratch);
        let injected = scratch.inject(mode);
        for perf in perfs_for(mode) {
            let stacks = perf.stacks(&injected.output).into_iter().map(|mut sample| {
                sample.frames.retain(|name| name != UNKNOWN);
                // The made-up call chain holds the sampled address, and unwinding finds it again.
                sample.frames.dedup();
                sample.frames.join(" ")
            });
            assert_eq!(stacks.collect::<Vec<_>>(), expected, "{mode:?} {perf:?}");
        }
    }
    let packs = [&["mover", "leaf", "old", "mid", "mover", "root"][..], &["new"]];
    assert_eq!(groups(&scratch), packs);
}

#[test]
fn a_pack_never_reaches_across_a_library() {
    let (mut recording, mut dump) = (process_with_stack_copies(), Dump::new(PID));
    let (far, library) = (CODE + 0x8000, CODE + 0xa000);
    let (beyond, farther) = (library + 0x2000, library + (1 << 20));
    recording.file(PID, at(1), library, 0x1000, "/nonexistent/library.so");
    let starts = [("near", CODE), ("far", far), ("beyond", beyond), ("farther", farther)];
    for (step, (name, start)) in (1..).zip(starts) {
        recording.anon(PID, at(2 * step), start, 0x1000);
        load_with_frame(&mut dump, at(2 * step) + 1, start, name, 1);
        sample(&mut recording, PID, at(2 * step + 1), &[(start, 1)]);
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    scratch.inject(&["--pack"]);
    assert_eq!(groups(&scratch), [["beyond", "farther"], ["near", "far"]]);
    assert!(scratch.elves().iter().all(|path| fs::metadata(path).unwrap().len() < 0x9000));
}

#[test]
fn more_functions_than_one_pack_can_hold_get_another() {
    let (mut recording, mut dump) = (process_with_stack_copies(), Dump::new(PID));
    let names: Vec<_> = (0..8200).map(|number| format!("function{number}")).collect();
    for (number, name) in (0..).zip(&names) {
        dump.load(at(1), slot(number), name, &NOPS);
        recording.full_sample(&stack_sample(PID, at(2) + number, slot(number) + 1, vec![0; 8]));
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    let injected = scratch.inject(&["--pack"]);
    assert_eq!(scratch.elves().len(), 2);
    perfs().iter().for_each(|perf| assert!(perf.names(&injected.output) == names, "{perf:?}"));
}

#[test]
fn copies_for_moves_are_bounded_and_the_rest_keep_their_names() {
    const MOVES: u64 = 400;
    const SIZE: u64 = 1 << 20;
    let place = |step: u64| (1 << 40) + step * SIZE;
    let (mut recording, mut dump) = (process_with_stack_copies(), Dump::new(PID));
    recording.anon(PID, at(1), place(0), (MOVES + 1) * SIZE);
    dump.load(at(2), place(0), "restless", &vec![0x90; SIZE as usize]);
    for step in 1..=MOVES {
        dump.moved(at(2 + step), place(step - 1), place(step), SIZE, 0);
        recording.full_sample(&stack_sample(PID, at(2 + step) + 1, place(step), vec![0; 8]));
    }
    let scratch = Scratch::with(&recording, &[&dump]);
    let injected = scratch.inject(&[]);
    assert_eq!(injected.json["samples"]["jit_named"], MOVES);
    // 256 MiB and four times the dump, and the load itself.
    assert_eq!(scratch.elves().len(), 261);
    assert!(injected.warning("unwind-lost").contains("140 moved functions"));
}
