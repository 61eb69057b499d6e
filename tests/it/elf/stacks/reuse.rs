//! Stacks through addresses that held other code before.

use super::*;

/// libunwind remembers rules by address, whatever is mapped there.
fn forgets_rules(perf: &Perf) -> bool {
    perf.uses_libdw
}

#[test]
fn each_function_at_a_reused_address_is_unwound_by_its_own_rules() {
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
    process.check_in(&scratch, forgets_rules);
}

#[test]
fn without_a_free_byte_below_the_address_its_samples_are_counted_in_a_warning() {
    let mut process = Process::new(10, CODE);
    let below = process.load("below", CODE, Some(8));
    let first = process.load("first", CODE + SIZE, Some(24));
    process.sample(&[first, below]);
    let second = process.load("second", CODE + SIZE, Some(72));
    (0..3).for_each(|_| process.sample(&[second, below]));
    let scratch = process.scratch();
    for mode in MODES {
        let injected = scratch.inject(&[mode, &["--strict"]].concat());
        assert!(injected.warning("unwind-reused").contains("up to 3 samples"), "{mode:?}");
    }
    process.check_in(&scratch, |perf| forgets_rules(perf) && perf.version < (7, 0));
}

#[test]
fn addresses_that_are_used_twice_with_the_same_rules_make_two_packs() {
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
        process.check_in(&scratch, |_| true);
    }
}

#[test]
fn functions_that_overlap_in_any_way_keep_their_frame_pointer_stacks() {
    let mut process = Process::new(12, CODE);
    let mut seed = 12_345_u64;
    let mut below = move |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % bound
    };
    let mut alive: Vec<Function> = Vec::new();
    for number in 0..150 {
        let start = CODE + below(8) * 0x200 + below(0x100);
        alive.retain(|function| function.start.abs_diff(start) >= SIZE);
        alive.push(process.load(format!("function{number}").leak(), start, None));
        let stack = [0; 3].map(|_| alive[below(alive.len() as u64) as usize]);
        process.sample(&stack);
    }
    process.check();
}
