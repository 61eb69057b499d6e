//! Random histories of processes and code, compared with a model that simply keeps every byte's holder.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::model::{Attach, Habit, Step, UNITS, World};
use crate::support::*;

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let range = || (0..UNITS, 1..=4u64);
    let habit =
        prop_oneof![Just(Habit::Apart), Just(Habit::UnderItsPid), Just(Habit::UnderItsThread)];
    let step = prop_oneof![
        8 => range().prop_map(|(unit, units)| Step::Load { unit, units }),
        3 => range().prop_map(|(unit, units)| Step::SharedLoad { unit, units }),
        2 => (0..100usize, 0..UNITS).prop_map(|(which, unit)| Step::Move { which, unit }),
        3 => habit.prop_map(Step::Fork),
        1 => Just(Step::Exec),
        1 => Just(Step::Reuse),
        2 => Just(Step::MapShared),
        2 => (0..UNITS, 1..UNITS).prop_map(|(unit, units)| Step::Remap { unit, units }),
        1 => range().prop_map(|(unit, units)| Step::Library { unit, units }),
        24 => (0..UNITS).prop_map(|unit| Step::Sample { unit }),
        8 => (0..UNITS).prop_map(|unit| Step::SharedSample { unit }),
        2 => Just(Step::Round),
    ];
    prop::collection::vec((0..100usize, step), 100..300)
}

fn attach() -> impl Strategy<Value = Attach> {
    let targets = prop_oneof![Just(u64::MAX), any::<u64>(), (0..4).prop_map(|only| 1_u64 << only)];
    (30..90u64, targets, any::<bool>()).prop_map(|(after_steps, targets, shows_parents)| Attach {
        after_steps,
        targets,
        shows_parents,
    })
}

fn check(steps: &[(usize, Step)], attach: Option<Attach>, mode: usize) {
    let world = World::play(steps, attach);
    let scratch = Scratch::with(&world.recording, &world.recorded_dumps());
    let injected = scratch.inject(MODES[mode]);
    let wanted = world.expectations();
    if wanted.is_empty() {
        return;
    }
    let names = perf().names(&injected.output);
    assert_eq!(names.len(), wanted.len());
    let mut withheld = 0;
    for (number, (name, wanted)) in names.iter().zip(&wanted).enumerate() {
        if wanted.may_be_unknown && name == UNKNOWN {
            withheld += 1;
        } else {
            assert_eq!(name, wanted.name, "sample {number}; {}", injected.stderr);
        }
    }
    let samples = &injected.json["samples"];
    assert_eq!(samples["jit_named"], names.iter().filter(|name| *name != UNKNOWN).count());
    assert_eq!(samples["unnamed"]["ambiguous"], withheld, "{}", injected.stderr);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn every_sample_gets_the_name_that_the_model_gives(steps in steps(), mode in 0..MODES.len()) {
        check(&steps, None, mode);
    }

    #[test]
    fn after_an_attach_every_sample_gets_that_name_or_is_counted(steps in steps(), attach in attach(), mode in 0..MODES.len()) {
        check(&steps, Some(attach), mode);
    }
}
