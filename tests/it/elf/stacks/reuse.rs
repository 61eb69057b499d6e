//! Stacks through addresses that held other code before.

use super::*;

#[test]
fn each_function_at_a_reused_address_is_unwound_by_its_own_cfi() {
    let mut process = Process::new(9, CODE);
    let below = process.load("below", CODE, Some(8));
    let above = process.load("above", CODE + 0x100 + 2 * SIZE, Some(40));
    let turns =
        [("first", 0, Some(24)), ("same", 0, Some(72)), ("bare", 0, None), ("higher", 8, Some(56))];
    for (name, offset, frame) in turns {
        let function = process.load(name, CODE + 0x100 + offset, frame);
        process.sample(&[function, above, below]);
        process.sample(&[below, function, above]);
    }
    let [left, right] = [("left", 0, 88), ("right", SIZE, 8)]
        .map(|(name, offset, frame)| process.load(name, CODE + 0x100 + offset, Some(frame)));
    process.sample(&[right, left, above, right, below]);
    let scratch = process.scratch();
    assert_eq!(scratch.inject(&[]).warnings(), [""; 0]);
    process.check_in(&scratch);
}

/// One sample in a function, three in the next at its address, and one that passes through neither.
fn with_a_reused_address(mut process: Process) -> Process {
    let below = process.load("below", CODE, Some(8));
    let first = process.load("first", CODE + SIZE, Some(24));
    process.sample(&[first, below]);
    let second = process.load("second", CODE + SIZE, Some(72));
    (0..3).for_each(|_| process.sample(&[second, below]));
    process.sample(&[below, below]);
    process
}

#[test]
fn only_the_samples_that_perf_would_unwind_wrongly_are_changed() {
    let process = with_a_reused_address(Process::new(10, CODE));
    let scratch = process.scratch();
    let injected = scratch.inject(&[]);
    assert_eq!(injected.warnings(), [""; 0]);
    let (before, after) = (PerfData::read(scratch.path("perf.data")), injected.data());
    let pairs = before.samples().into_iter().zip(after.samples());
    let changed: Vec<_> = pairs.map(|(before, after)| before.body != after.body).collect();
    assert_eq!(changed, [false, true, true, true, false]);
    process.check_in(&scratch);
}

#[test]
fn a_sample_that_cannot_be_unwound_here_loses_its_callers_with_a_warning() {
    let layout = Layout { arch: Some("riscv64"), ..Layout::default() };
    let scratch = with_a_reused_address(Process::with(layout, 13, CODE)).scratch();
    let injected = scratch.inject(&["--strict"]);
    assert!(injected.warning("unwind-reused").contains("3 samples"));
    let data = injected.data();
    // A sample ends with the number of bytes of its copy that are in use.
    let is_emptied = data.samples().into_iter().map(|sample| sample.body.ends_with(&[0; 8]));
    assert_eq!(is_emptied.collect::<Vec<_>>(), [false, true, true, true, false]);
}

#[test]
fn functions_that_overlap_in_any_way_and_with_any_cfi_keep_their_stacks() {
    // libunwind loses the stack pointer at a frame without CFI, so every function has some.
    overlap_at_random(14, &[Some(8), Some(40), Some(72)]);
}

#[test]
fn addresses_that_are_used_twice_with_the_same_cfi_make_two_packs() {
    for frame in [None, Some(24)] {
        let mut process = Process::new(11, CODE);
        let root = process.load("root", CODE, Some(56));
        for number in 0..60 {
            let start = CODE + SIZE * (1 + number % 30);
            let leaf = process.load(format!("leaf{number}").leak(), start, frame);
            process.sample(&[leaf, root]);
            process.sample(&[root, leaf]);
        }
        let scratch = process.scratch();
        assert_eq!(scratch.inject(&["--pack"]).warnings(), [""; 0]);
        assert_eq!(scratch.elves().len(), 2);
        process.check_in(&scratch);
    }
}

#[test]
fn functions_that_overlap_in_any_way_keep_their_frame_pointer_stacks() {
    overlap_at_random(12, &[None]);
}

fn overlap_at_random(test: u32, frames: &[Option<u8>]) {
    let mut process = Process::new(test, CODE);
    let mut seed = 12_345_u64;
    let mut below = move |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % bound
    };
    let mut alive: Vec<Function> = Vec::new();
    for number in 0..150 {
        let start = CODE + below(8) * 0x200 + below(0x100);
        alive.retain(|function| function.start.abs_diff(start) >= SIZE);
        let frame = frames[below(frames.len() as u64) as usize];
        alive.push(process.load(format!("function{number}").leak(), start, frame));
        let stack = [0; 3].map(|_| alive[below(alive.len() as u64) as usize]);
        process.sample(&stack);
    }
    process.check();
}
