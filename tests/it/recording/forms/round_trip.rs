//! Generated recordings, over sample layouts, forms, compression and byte orders.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{FORMS, knows};
use crate::support::*;

const SLOTS: u64 = 4;
const AUX_INDEX: u32 = 18;

#[derive(Clone, Debug)]
enum Step {
    Load {
        slot: u64,
    },
    Sample {
        slot: u64,
        event: usize,
        stack: usize,
    },
    /// The kernel reports the whole area again, which wipes its names in perf.
    Remap,
    Round,
    NextPart,
    AuxTrace {
        words: usize,
    },
}

#[derive(Clone, Debug)]
struct Trial {
    layout: Layout,
    dump_endian: Endian,
    steps: Vec<Step>,
    to_pipe: bool,
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    use field::*;
    const AUX_SAMPLE: u64 = 1 << 20;
    let optional = (CODE_PAGE_SIZE * 2 - 1) & !(TIME | AUX_SAMPLE);
    let event = (any::<u64>(), 0..32u64, any::<bool>());
    (prop::collection::vec(event, 1..4), prop::bool::weighted(0.8)).prop_map(
        move |(events, is_timed)| {
            let common = IP
                | TID
                | if is_timed { TIME } else { 0 }
                | if events.len() > 1 { IDENTIFIER } else { 0 };
            // perf wants one read format for all events, with ids.
            let read_format = events[0].1 | 4;
            let event = |(fields, _, has_branch_index)| Event {
                read_format,
                has_branch_index,
                ..Event::new(common | fields & optional)
            };
            events.into_iter().map(event).collect()
        },
    )
}

fn trials() -> impl Strategy<Value = Trial> {
    let endian = || select(&[Endian::Little, Endian::Little, Endian::Big]);
    let compression = (
        select(&[kind::COMPRESSED, kind::COMPRESSED, kind::COMPRESSED2]),
        select(&[37, 1001, 50_000]),
    );
    let compression =
        prop::option::of(compression.prop_map(|(kind, chunk)| Compression { kind, chunk }));
    let layout = (endian(), select(&FORMS), compression, events(), select(&[104, 112, 128]));
    let layout = layout.prop_map(|(endian, form, compression, events, attr_size)| Layout {
        endian,
        form,
        compression,
        events,
        attr_size,
        ..Layout::default()
    });
    let step = prop_oneof![
        4 => (0..SLOTS).prop_map(|slot| Step::Load { slot }),
        8 => (0..SLOTS, 0..3usize, select(&[0, 64, 8192])).prop_map(|(slot, event, stack)| Step::Sample { slot, event, stack }),
        1 => Just(Step::Remap),
        2 => Just(Step::Round),
        1 => Just(Step::NextPart),
        1 => (0..40usize).prop_map(|words| Step::AuxTrace { words }),
    ];
    (layout, endian(), prop::collection::vec(step, 0..60), prop::bool::weighted(0.3)).prop_map(
        |(layout, dump_endian, steps, to_pipe)| Trial { layout, dump_endian, steps, to_pipe },
    )
}

/// Lays the trial out, and gives the code index of the function that each sample is in.
fn lay_out(trial: &Trial) -> (Scratch, Vec<u64>) {
    let Trial { layout, .. } = trial;
    let is_timed = layout.events[0].sample_type & field::TIME != 0;
    let (mut recording, mut dump) =
        (Recording::with(layout.clone()), Dump { endian: trial.dump_endian, ..Dump::new(PID) });
    let (mut holders, mut expected) = ([None; SLOTS as usize], Vec::new());
    recording.jit_process(PID);
    let opening = [Step::Load { slot: 0 }, Step::Sample { slot: 0, event: 0, stack: 8 }];
    for (step, time) in opening.iter().chain(&trial.steps).zip((1..).map(at)) {
        match *step {
            // Without times, an address that was reused has no true name.
            Step::Load { slot } if is_timed || holders[slot as usize].is_none() => {
                holders[slot as usize] = Some(dump.next_index);
                dump.load(time, CODE + 64 * slot, format!("function_{}", dump.next_index), &NOPS);
            }
            Step::Sample { slot, event, stack } if holders[slot as usize].is_some() => {
                expected.extend(holders[slot as usize]);
                let (event, ip) = (event % layout.events.len(), CODE + 64 * slot + 9);
                let sample = Sample {
                    event,
                    branches: vec![(ip, ip - 1)],
                    raw: vec![1; 12],
                    ..Sample::new(PID, time, ip)
                };
                recording.full_sample(&Sample {
                    stack: (0..stack).map(|at| (at * at / 7) as u8).collect(),
                    ..sample
                });
            }
            Step::Remap => _ = recording.anon(PID, time, CODE, CODE_SIZE),
            Step::Round if layout.form != Form::Directory => _ = recording.round(),
            Step::NextPart if is_timed => _ = recording.next_part(),
            Step::AuxTrace { words } if layout.form != Form::Directory => {
                let body = recording.body().u64s(&[8 * words as u64, time, 0, 0, 0]).done();
                recording.raw(kind::AUXTRACE, 0, &body).payload(&vec![0x44; 8 * words]);
            }
            _ => {}
        }
    }
    (Scratch::with(&recording, &[&dump]), expected)
}

/// The file that each sample lies in, when records are applied by time and then by position.
fn sampled_paths(data: &PerfData, layout: &Layout) -> Vec<String> {
    let fields = layout.events[0].sample_type;
    let ip_at = if fields & field::IDENTIFIER == 0 { 0 } else { 8 };
    let time_of = |record: &Record| match record.kind {
        kind::SAMPLE if fields & field::TIME != 0 => data.endian.u64(&record.body, ip_at + 16),
        kind::MMAP2 => data.mapping(record).time,
        _ => 0,
    };
    let mut records: Vec<&Record> = data.records.iter().collect();
    records.sort_by_key(|record| time_of(record));
    let (mut mappings, mut paths) = (Vec::new(), Vec::new());
    for record in records {
        if record.kind == kind::MMAP2 {
            mappings.push(data.mapping(record));
        } else if record.kind == kind::SAMPLE {
            let ip = data.endian.u64(&record.body, ip_at);
            let holder = mappings
                .iter()
                .rfind(|mapping| (mapping.start..mapping.start + mapping.size).contains(&ip));
            paths.push(holder.unwrap().path_text().rsplit('/').next().unwrap().to_owned());
        }
    }
    paths
}

/// Returns whether perf was among the judges.
fn check(trial: &Trial) -> bool {
    let (scratch, expected) = lay_out(trial);
    let output = scratch.path(if trial.to_pipe { "piped.data" } else { "perf.data.jitted" });
    if trial.to_pipe {
        super::to_standard_output(&scratch, "perf.data");
    } else {
        scratch.inject(&[]);
    }
    let (before, after) = (PerfData::read(scratch.path("perf.data")), PerfData::read(&output));
    assert_eq!(after.form, if trial.to_pipe { Form::Pipe } else { before.form });
    assert_eq!(
        (after.endian, after.compression, &after.events),
        (before.endian, before.compression, &before.events)
    );
    assert!(after.added_to(&before).iter().all(|record| record.kind == kind::MMAP2));
    if trial.to_pipe {
        let directory_format = 24;
        for (id, section) in before.features.iter().filter(|(id, _)| **id != directory_format) {
            assert_eq!(&after.features[id], section, "feature {id}");
        }
    } else {
        assert_eq!(after.features, before.features);
    }
    let paths: Vec<String> =
        expected.iter().map(|index| format!("jitted-{PID}-{index}.so")).collect();
    assert_eq!(sampled_paths(&after, &trial.layout), paths);

    // perf does not read every made-up input, nor a pipe with aux trace or in the other byte order.
    let is_readable = |perf: &&Perf| {
        let script = perf.try_run("script", &scratch.path("perf.data"), &["-G", "-F", "ip"]);
        (script.status.success() && script.stdout.lines().count() == expected.len())
            && (after.form, after.endian) != (Form::Pipe, Endian::Big)
            && (!trial.to_pipe || before.of_kind(kind::AUXTRACE).is_empty())
    };
    let Some(perf) =
        perf_if_any().filter(|perf| knows(perf, trial.layout.compression)).filter(is_readable)
    else {
        return false;
    };
    assert_eq!(
        perf.names(&output),
        expected.iter().map(|index| format!("function_{index}")).collect::<Vec<_>>()
    );
    true
}

#[test]
fn generated_recordings_come_out_whole_and_named() {
    const CASES: u32 = 96;
    let config = Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    };
    let judged_by_perf = Cell::new(0);
    let outcome = TestRunner::new(config).run(&trials(), |trial| {
        judged_by_perf.set(judged_by_perf.get() + u32::from(check(&trial)));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(perf_if_any().is_none() || judged_by_perf.get() > CASES / 4, "{judged_by_perf:?}");
}

#[test]
fn the_aux_index_follows_records_through_copied_and_rewritten_stretches() {
    const BUFFERS: u64 = 12;
    let build = |index: Vec<u8>| {
        let mut recording =
            Recording::with(Layout { features: vec![(AUX_INDEX, index)], ..Layout::default() });
        recording.jit_process(PID);
        for number in 0..BUFFERS {
            let body = recording.body().u64s(&[400_000, 0xa0a0_a000 + number, 0, 0, 0]).done();
            recording
                .sample(PID, at(2 * number + 2), CODE)
                .raw(kind::AUXTRACE, 0, &body)
                .payload(&vec![1; 400_000]);
        }
        recording
    };
    let index_of = |bytes: &[u8]| {
        let mut index = Bytes::new(Endian::Little);
        index.u64(BUFFERS);
        for number in 0..BUFFERS {
            index
                .u64(
                    memchr::memmem::find(bytes, &(0xa0a0_a000 + number).to_le_bytes()).unwrap()
                        as u64
                        - 16,
                )
                .u64(48);
        }
        index.done()
    };
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, "early", &NOPS).load(at(15), CODE, "late", &NOPS);
    let scratch = Scratch::with(&build(index_of(&build(Vec::new()).bytes())), &[&dump]);
    let after = scratch.inject(&[]).data();
    assert_eq!(after.features[&AUX_INDEX], index_of(&scratch.read("perf.data.jitted")));
    assert_ne!(after.features[&AUX_INDEX], index_of(&scratch.read("perf.data")));
}
