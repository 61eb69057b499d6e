use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::format::perf_data::side_band::{Mapping, SideBand};
use crate::model::{Pid, TimeUnit};
use crate::read::clock::Clock;
use crate::read::recording::Journal;
use crate::resolve::ownership::examples::{self, CHILD, PARENT};

fn function_at(image: ImageId, address: u64, time: u64) -> Option<(usize, Rule)> {
    let processes = examples::parent_and_child(50);
    let jit_code = examples::dump(&processes, &[(10, 0x1000..0x1100), (60, 0x1080..0x1200)]);
    let resolver = Resolver::new(&processes, &jit_code, |_| 0);
    let found = resolver.resolve(image, address, Moment::end_of(Time(time)));
    found.attribution.function().map(|id| (id.index(), found.rule))
}

fn loaded(number: usize) -> Option<(usize, Rule)> {
    Some((number, Rule::LastLoad(number.into())))
}

#[test]
fn a_load_takes_only_its_own_addresses_and_only_from_its_time_on() {
    assert_eq!(function_at(PARENT, 0x1080, 59), loaded(0));
    assert_eq!(function_at(PARENT, 0x1080, 60), loaded(1));
    assert_eq!(function_at(PARENT, 0x107f, 60), loaded(0));
}

#[test]
fn a_child_has_its_parents_code_as_of_the_fork() {
    assert_eq!(function_at(CHILD, 0x1080, 70), loaded(0));
    assert_eq!(function_at(CHILD, 0x1100, 70), None);
}

#[test]
fn code_can_run_before_it_is_reported() {
    assert_eq!(function_at(PARENT, 0x1100, 55), Some((1, Rule::LaterLoad)));
}

const ADDRESSES: u64 = 48;
const LAST_TIME: u64 = 100;
const PIDS: Range<u32> = 1..5;

/// A process, a time (0 is before the recording), what it does, and where.
type Event = (u32, u64, u8, Range<u64>);
/// A process, what kind of file it wrote, and the file's functions with their times.
type File = (u32, u8, Vec<(u64, Range<u64>)>);

fn range() -> impl Strategy<Value = Range<u64>> {
    (1..ADDRESSES - 16, 1..16u64).prop_map(|(start, len)| start..start + len)
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    prop::collection::vec((PIDS, prop_oneof![Just(0), 1..LAST_TIME], 0..8u8, range()), 0..14)
}

fn files() -> impl Strategy<Value = Vec<File>> {
    let functions = prop::collection::vec((1..LAST_TIME, range()), 1..5);
    prop::collection::vec((PIDS, 0..5u8, functions), 1..5)
}

fn replay(events: &[Event]) -> Processes {
    let mut journal = Journal::default();
    for (sequence, &(pid, time, kind, ref range)) in (1..).zip(events) {
        let (start, len) = (range.start, range.end - range.start);
        let memory = Mapping { pid, start, len, is_executable: true, ..Mapping::default() };
        let record = match kind {
            0 | 1 => SideBand::Fork { pid: pid + 1, parent: pid, is_synthesized: time == 0 },
            2 => SideBand::Comm { pid, tid: pid, name: b"runtime", is_exec: time != 0 },
            3 | 4 => SideBand::Mapping(Mapping { path: b"/library.so", ..memory }),
            5 => SideBand::Mapping(Mapping { is_shared: true, ..memory }),
            _ => SideBand::Mapping(memory),
        };
        journal.note(record, Moment { time: Time(time), sequence });
    }
    PIDS.for_each(|pid| journal.note_sampled(Some(Pid(pid))));
    journal.replay(Time(20), Time(LAST_TIME))
}

fn jit_code(processes: &Processes, files: &[File]) -> JitCode {
    let mut all = examples::Files::default();
    for (pid, kind, functions) in files {
        let image = processes.images_of(Pid(*pid))[0];
        let matched = all.add(processes, image, functions);
        match kind {
            0 => matched.clock = Clock::UNTIMED,
            1 => (matched.clock, matched.history.unit) = (Clock::UNTIMED, TimeUnit::None),
            2 => matched.clock.precision = Precision::Estimated,
            _ => {}
        }
    }
    let mut jit_code = all.into_jit_code(processes);
    examples::inherit_first_dump(&mut jit_code, processes);
    jit_code
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]
    #[test]
    fn both_ends_of_a_valid_range_and_interval_resolve_alike(
        events in events(),
        files in files(),
        time in 1..LAST_TIME,
    ) {
        let processes = replay(&events);
        let jit_code = jit_code(&processes, &files);
        let appearance = |id: FunctionId| 0x9e37_79b9_7f4a_7c15_u64.wrapping_mul(id.raw().into());
        let resolver = Resolver::new(&processes, &jit_code, appearance);
        let moment = Moment::end_of(Time(time));
        for image in processes.images.indices().filter(|&id| processes.images[id].born < Some(moment)) {
            for address in 0..ADDRESSES {
                let found = resolver.resolve(image, address, moment);
                let (range, interval) = (&found.valid_range, &found.valid_interval);
                prop_assert!(range.contains(&address) && interval.contains(&moment));
                let last_moment = Moment::end_of(Time(interval.end.time.0 - 1)).max(moment);
                for (end, at) in [(range.start, interval.start), (range.end - 1, last_moment)] {
                    let other = resolver.resolve(image, end, at);
                    prop_assert_eq!(
                        (other.attribution, other.shift, other.rule),
                        (found.attribution, found.shift, found.rule),
                        "{:?} at {} and {}", image, address, end
                    );
                }
            }
        }
    }
}
