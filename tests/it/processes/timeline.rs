//! Random histories of processes and code, compared with a model that simply keeps every byte's holder.

use std::collections::BTreeMap;

use crate::support::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Code is placed in units of 16 bytes, in so few that it overlaps often.
const UNITS: u64 = 24;

#[derive(Clone, Debug)]
enum Step {
    Load {
        unit: u64,
        units: u64,
    },
    Move {
        which: usize,
        unit: u64,
    },
    Fork,
    Exec,
    /// The process exits, and an unrelated one gets its PID.
    Reuse,
    Remap {
        unit: u64,
        units: u64,
    },
    Library {
        unit: u64,
        units: u64,
    },
    Sample {
        unit: u64,
    },
    Round,
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let range = || (0..UNITS, 1..=4u64);
    let step = prop_oneof![
        8 => range().prop_map(|(unit, units)| Step::Load { unit, units }),
        2 => (0..100usize, 0..UNITS).prop_map(|(which, unit)| Step::Move { which, unit }),
        2 => Just(Step::Fork),
        1 => Just(Step::Exec),
        1 => Just(Step::Reuse),
        2 => (0..UNITS, 1..UNITS).prop_map(|(unit, units)| Step::Remap { unit, units }),
        1 => range().prop_map(|(unit, units)| Step::Library { unit, units }),
        24 => (0..UNITS).prop_map(|unit| Step::Sample { unit }),
        2 => Just(Step::Round),
    ];
    prop::collection::vec((0..100usize, step), 40..250)
}

#[derive(Clone, Default)]
struct Memory {
    holders: BTreeMap<u64, String>,
    in_library: BTreeMap<u64, bool>,
}

struct Process {
    pid: u32,
    memory: Memory,
    dump: Dump,
    /// Index, place, size and name of each load since the last exec.
    loads: Vec<(u64, u64, u64, String)>,
    /// Samples at units that nothing held, which the next code there is taken to own.
    waiting: Vec<(u64, usize)>,
}

struct World {
    recording: Recording,
    processes: Vec<Process>,
    wanted: Vec<Option<String>>,
}

fn address(unit: u64) -> u64 {
    CODE + 16 * unit
}

impl World {
    fn start(&mut self, pid: u32, memory: Memory, time: u64) {
        let mut dump = Dump::new(pid);
        dump.time = time;
        self.recording.marker(pid, time + 1, format!("/gone/{}", dump.file_name()));
        self.processes.push(Process { pid, memory, dump, loads: Vec::new(), waiting: Vec::new() });
    }

    fn play(&mut self, who: usize, step: &Step, time: u64) {
        let (count, recording) = (self.processes.len(), &mut self.recording);
        let process = &mut self.processes[who % count];
        let pid = process.pid;
        match *step {
            Step::Load { unit, units } => {
                let name = format!("load_{time}");
                process.loads.push((process.dump.next_index, unit, units, name.clone()));
                process.map_code_memory(recording, time - 1, unit, units);
                process.dump.load(time, address(unit), &name, &NOPS[..16 * units as usize]);
                process.place(unit, units, &name, &mut self.wanted);
            }
            Step::Move { which, unit } if !process.loads.is_empty() => {
                let which = which % process.loads.len();
                let (index, from, units, name) = process.loads[which].clone();
                process.loads[which].1 = unit;
                process.map_code_memory(recording, time - 1, unit, units);
                process.dump.moved(time, address(from), address(unit), 16 * units, index);
                process.place(unit, units, &name, &mut self.wanted);
            }
            Step::Move { .. } => {}
            Step::Fork => {
                let (child, memory) = (PID + count as u32, process.memory.clone());
                recording.fork(pid, time, child);
                self.start(child, memory, time);
            }
            Step::Exec | Step::Reuse => {
                if matches!(step, Step::Reuse) {
                    recording.exit(pid, time - 2).fork(PID - 1, time - 1, pid);
                }
                recording.exec(pid, time, "next");
                (process.memory, process.loads, process.waiting) = Default::default();
            }
            Step::Remap { unit, units } => {
                recording.anon(pid, time, address(unit), 16 * units);
                process.memory.in_library.extend((unit..unit + units).map(|unit| (unit, false)));
            }
            Step::Library { unit, units } => {
                recording.file(pid, time, address(unit), 16 * units, "/gone/library.so");
                process.memory.in_library.extend((unit..unit + units).map(|unit| (unit, true)));
                process.memory.holders.retain(|held, _| !(unit..unit + units).contains(held));
                process.waiting.retain(|(held, _)| !(unit..unit + units).contains(held));
            }
            Step::Sample { unit } => {
                recording.sample(pid, time, address(unit) + 5);
                let holder = process.memory.holders.get(&unit).cloned();
                if holder.is_none() && process.memory.in_library.get(&unit) != Some(&true) {
                    process.waiting.push((unit, self.wanted.len()));
                }
                self.wanted.push(holder);
            }
            Step::Round => drop(recording.round()),
        }
    }
}

impl Process {
    /// Code is generated only in anonymous memory.
    fn map_code_memory(&mut self, recording: &mut Recording, time: u64, unit: u64, units: u64) {
        if (unit..unit + units)
            .any(|unit| self.memory.in_library.insert(unit, false) != Some(false))
        {
            recording.anon(self.pid, time, address(unit), 16 * units);
            self.memory.in_library.extend((unit..unit + units).map(|unit| (unit, false)));
        }
    }

    fn place(&mut self, unit: u64, units: u64, name: &str, wanted: &mut [Option<String>]) {
        self.memory.holders.extend((unit..unit + units).map(|unit| (unit, name.to_owned())));
        for (_, sample) in
            self.waiting.extract_if(.., |(held, _)| (unit..unit + units).contains(held))
        {
            wanted[sample] = Some(name.to_owned());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn every_sample_gets_the_name_that_the_model_gives(steps in steps(), mode in 0..MODES.len()) {
        let mut world = World { recording: Recording::new(), processes: Vec::new(), wanted: Vec::new() };
        world.recording.exec(PID, at(1), "runtime");
        world.start(PID, Memory::default(), at(1));
        for (number, (who, step)) in (2..).zip(&steps) {
            world.play(*who, step, at(number));
        }
        let dumps: Vec<&Dump> = world.processes.iter().map(|process| &process.dump).collect();
        let scratch = Scratch::with(&world.recording, &dumps);
        let injected = scratch.inject(MODES[mode]);

        let wanted: Vec<&str> = world.wanted.iter().map(|name| name.as_deref().unwrap_or(UNKNOWN)).collect();
        if let Some(perf) = perf_if_any() {
            let names = perf.names(&injected.output);
            prop_assert_eq!(names.len(), wanted.len());
            for (number, (name, wanted)) in names.iter().zip(&wanted).enumerate() {
                prop_assert_eq!(name, wanted, "sample {}; {}", number, injected.stderr);
            }
        }
        let named = wanted.iter().filter(|name| **name != UNKNOWN).count() as u64;
        prop_assert_eq!(injected.json["samples"]["jit_named"].as_u64(), Some(named));
    }
}
