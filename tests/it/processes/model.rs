//! Processes that keep the holder of every byte, and write the dumps and the recording as they go.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::support::*;

/// Code is placed in units of 16 bytes, in so few that it overlaps often.
pub const UNITS: u64 = 24;
const AREA_SIZE: u64 = 0x1000;
const SHARED: u64 = 0x9000_0000;
const SHARED_INODE: u64 = 77;

#[derive(Clone, Debug)]
pub enum Step {
    Load {
        unit: u64,
        units: u64,
    },
    SharedLoad {
        unit: u64,
        units: u64,
    },
    Move {
        which: usize,
        unit: u64,
    },
    Fork(Habit),
    Exec,
    /// The process exits, and an unrelated one gets its PID.
    Reuse,
    /// After an exec, it maps the shared memory again, at an address of its own.
    MapShared,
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
    SharedSample {
        unit: u64,
    },
    Round,
}

/// How a fork reports its code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Habit {
    /// In a dump of its own.
    Apart,
    /// In its parent's dump, under its own PID.
    UnderItsPid,
    /// There too, but under the PID in the dump's header and its own thread id.
    UnderItsThread,
}

#[derive(Clone, Copy, Debug)]
pub struct Attach {
    pub after_steps: u64,
    /// A bit for each process that is recorded.
    pub targets: u64,
    /// As with `-a`, and not with `-p`.
    pub shows_parents: bool,
}

pub struct Expectation<'world> {
    pub name: &'world str,
    pub may_be_unknown: bool,
}

#[derive(Clone)]
struct Holder {
    name: String,
    unit: u64,
    writer: u32,
    /// Whether the writer began the dump that has it.
    is_owners: bool,
    /// Whether it came by a fork that the recording does not show.
    is_inherited: bool,
}

#[derive(Clone, Default)]
struct Memory {
    holders: BTreeMap<u64, Holder>,
    in_library: BTreeMap<u64, bool>,
    shared_at: Option<u64>,
    /// The owners of the dumps that it maps. It writes to the last.
    dumps: Vec<u32>,
}

struct Process {
    pid: u32,
    parent: u32,
    habit: Habit,
    is_target: bool,
    memory: Memory,
    /// Index, place, size and name of each load since the last exec.
    loads: Vec<(u64, u64, u64, String)>,
    /// Samples at units that nothing held, which the next code there is taken to own.
    waiting: Vec<(u64, usize)>,
}

#[derive(Default)]
pub struct World {
    pub recording: Recording,
    attach: Option<Attach>,
    has_begun: bool,
    processes: Vec<Process>,
    dumps: BTreeMap<u32, Dump>,
    recorded_dumps: BTreeSet<u32>,
    shared: BTreeMap<u64, Holder>,
    /// How often each unit of private memory got code, in any process.
    uses: BTreeMap<u64, u32>,
    wanted: Vec<Option<Holder>>,
}

fn address(unit: u64) -> u64 {
    CODE + 16 * unit
}

impl World {
    pub fn play(steps: &[(usize, Step)], attach: Option<Attach>) -> Self {
        let mut world = Self { attach, has_begun: attach.is_none(), ..Self::default() };
        let memory = Memory { shared_at: Some(SHARED), ..Memory::default() };
        world.add_process(1, Habit::Apart, world.is_chosen(0), memory);
        world.record(0, |recording| {
            recording.exec(PID, at(1), "runtime").shared(
                PID,
                at(1),
                SHARED,
                AREA_SIZE,
                SHARED_INODE,
            )
        });
        world.begin_dump(0, at(1));
        for (number, (who, step)) in (2..).zip(steps) {
            if let Some(attach) = attach.filter(|attach| attach.after_steps == number) {
                world.attach(attach, at(number) - 100);
            }
            world.step(who % world.processes.len(), step, at(number));
        }
        world
    }

    pub fn recorded_dumps(&self) -> Vec<&Dump> {
        self.recorded_dumps.iter().map(|owner| &self.dumps[owner]).collect()
    }

    pub fn expectations(&self) -> Vec<Expectation<'_>> {
        let is_plain = |holder: &Holder| holder.is_owners && self.uses[&holder.unit] == 1;
        let wanted = self.wanted.iter().map(Option::as_ref);
        wanted
            .map(|holder| Expectation {
                name: holder.map_or(UNKNOWN, |holder| &holder.name),
                may_be_unknown: holder
                    .is_some_and(|holder| holder.is_inherited && !is_plain(holder)),
            })
            .collect()
    }

    fn is_chosen(&self, who: usize) -> bool {
        self.attach.is_none_or(|attach| attach.targets >> (who % 64) & 1 == 1)
    }

    fn is_recorded(&self, who: usize) -> bool {
        self.has_begun && self.processes[who].is_target
    }

    fn record(&mut self, who: usize, add: impl FnOnce(&mut Recording) -> &mut Recording) {
        if self.is_recorded(who) {
            add(&mut self.recording);
        }
    }

    fn add_process(&mut self, parent: u32, habit: Habit, is_target: bool, memory: Memory) {
        let pid = PID + self.processes.len() as u32;
        self.processes.push(Process {
            pid,
            parent,
            habit,
            is_target,
            memory,
            loads: Vec::new(),
            waiting: Vec::new(),
        });
    }

    fn begin_dump(&mut self, who: usize, time: u64) {
        let process = &mut self.processes[who];
        let pid = process.pid;
        process.habit = Habit::Apart;
        process.memory.dumps.push(pid);
        if let Entry::Vacant(entry) = self.dumps.entry(pid) {
            entry.insert(Dump { time, ..Dump::new(pid) });
            self.record(who, |recording| recording.marker_of(pid, time + 1, pid));
            self.recorded_dumps.extend(self.is_recorded(who).then_some(pid));
        }
    }

    /// Describes the targets as perf does.
    fn attach(&mut self, attach: Attach, time: u64) {
        self.has_begun = true;
        let recording = &mut self.recording;
        for process in self.processes.iter_mut().filter(|process| process.is_target) {
            let Process { pid, memory, .. } = process;
            if attach.shows_parents {
                recording.synthesized_fork(process.parent, *pid);
            }
            recording.comm(*pid, *pid, 0, "runtime");
            for unit in 0..2 * UNITS {
                match memory.in_library.entry(unit).or_default() {
                    true => recording.file(*pid, 0, address(unit), 16, "/gone/library.so"),
                    false => recording.anon(*pid, 0, address(unit), 16),
                };
            }
            recording.shared(*pid, 0, SHARED, AREA_SIZE, SHARED_INODE);
            for &owner in &memory.dumps {
                recording.marker_of(*pid, 0, owner);
            }
            self.recorded_dumps.extend(&memory.dumps);
            memory
                .holders
                .values_mut()
                .for_each(|holder| holder.is_inherited = holder.writer != *pid);
        }
        recording.comm(1, 1, time, "perf");
    }

    fn step(&mut self, who: usize, step: &Step, time: u64) {
        let is_recorded = self.is_recorded(who);
        let Process { pid, ref memory, .. } = self.processes[who];
        match *step {
            Step::Load { unit, units } => {
                let (index, name) = self.load(who, time, address(unit), units);
                self.processes[who].loads.push((index, unit, units, name.clone()));
                self.place(who, time, unit..unit + units, &name);
            }
            Step::SharedLoad { unit, units } => self.load_shared(who, time, unit..unit + units),
            Step::Move { which, unit } => self.move_code(who, time, which, unit),
            Step::Fork(habit) => self.fork(who, time, habit),
            Step::Exec | Step::Reuse if is_recorded => {
                if matches!(step, Step::Reuse) {
                    self.recording.exit(pid, time - 2).fork(PID - 1, time - 1, pid);
                }
                self.recording.exec(pid, time, "next");
                let process = &mut self.processes[who];
                (process.memory, process.loads, process.waiting) = Default::default();
                self.begin_dump(who, time + 1);
            }
            Step::MapShared if memory.shared_at.is_none() => {
                let start = SHARED + (who as u64) * 0x100_0000;
                self.recording.shared(pid, time, start, AREA_SIZE, SHARED_INODE);
                self.processes[who].memory.shared_at = Some(start);
            }
            Step::Remap { unit, units } => self.map_anonymous(who, time, unit..unit + units),
            Step::Library { unit, units } => {
                self.record(who, |recording| {
                    recording.file(pid, time, address(unit), 16 * units, "/gone/library.so")
                });
                let Process { memory, waiting, .. } = &mut self.processes[who];
                memory.in_library.extend((unit..unit + units).map(|unit| (unit, true)));
                memory.holders.retain(|held, _| !(unit..unit + units).contains(held));
                waiting.retain(|(held, _)| !(unit..unit + units).contains(held));
            }
            Step::Sample { unit } if is_recorded => self.sample(who, time, unit),
            Step::SharedSample { unit } if is_recorded => {
                if let Some((start, holder)) = memory.shared_at.zip(self.shared.get(&unit)) {
                    self.recording.sample(pid, time, start + 16 * unit + 5);
                    self.wanted.push(Some(holder.clone()));
                }
            }
            Step::Round => self.record(who, Recording::round),
            _ => {}
        }
    }

    /// The dump that a process writes to, set to sign records as it does.
    fn with_dump<T>(&mut self, who: usize, write: impl FnOnce(&mut Dump) -> T) -> T {
        let Process { pid, habit, ref memory, .. } = self.processes[who];
        let owner = *memory.dumps.last().unwrap();
        let dump = self.dumps.get_mut(&owner).unwrap();
        let start = dump.records.len();
        let result = write(dump);
        let stated = if habit == Habit::UnderItsThread { owner } else { pid };
        dump.records[start + 16..][..8]
            .copy_from_slice(&[stated.to_le_bytes(), pid.to_le_bytes()].concat());
        result
    }

    /// Gives the load's index and name.
    fn load(&mut self, who: usize, time: u64, start: u64, units: u64) -> (u64, String) {
        let name = format!("load_{time}");
        let code = &NOPS[..16 * units as usize];
        (self.with_dump(who, |dump| dump.load(time, start, &name, code).next_index - 1), name)
    }

    fn holder(&self, who: usize, unit: u64, name: &str) -> Holder {
        let Process { pid, habit, .. } = self.processes[who];
        Holder {
            name: name.to_owned(),
            unit,
            writer: pid,
            is_owners: habit == Habit::Apart,
            is_inherited: false,
        }
    }

    fn load_shared(&mut self, who: usize, time: u64, units: Range<u64>) {
        let Process { is_target, ref memory, .. } = self.processes[who];
        // Nothing could tell of a load in a dump that no recorded process has.
        let is_traceable = is_target || memory.dumps.last() == Some(&PID);
        if let Some(start) = memory.shared_at.filter(|_| is_traceable) {
            let (_, name) = self.load(who, time, start + 16 * units.start, units.end - units.start);
            for unit in units {
                self.shared.insert(unit, self.holder(who, unit, &name));
            }
        }
    }

    fn move_code(&mut self, who: usize, time: u64, which: usize, unit: u64) {
        let loads = &mut self.processes[who].loads;
        let Some(which) = which.checked_rem(loads.len()) else { return };
        let (index, from, units, name) = loads[which].clone();
        loads[which].1 = unit;
        self.with_dump(who, |dump| {
            _ = dump.moved(time, address(from), address(unit), 16 * units, index)
        });
        self.place(who, time, unit..unit + units, &name);
    }

    fn fork(&mut self, who: usize, time: u64, habit: Habit) {
        let child = self.processes.len();
        let Process { pid, is_target, ref memory, .. } = self.processes[who];
        let is_target = if self.has_begun { is_target } else { self.is_chosen(child) };
        // With unique indexes, such a fork that is not recorded looks just like a thread that has ended.
        let habit =
            if habit == Habit::UnderItsThread && !is_target { Habit::UnderItsPid } else { habit };
        self.add_process(pid, habit, is_target, memory.clone());
        self.record(who, |recording| recording.fork(pid, time, PID + child as u32));
        if habit == Habit::Apart {
            self.begin_dump(child, time);
        }
    }

    fn map_anonymous(&mut self, who: usize, time: u64, units: Range<u64>) {
        let pid = self.processes[who].pid;
        self.record(who, |recording| {
            recording.anon(pid, time, address(units.start), 16 * (units.end - units.start))
        });
        self.processes[who].memory.in_library.extend(units.map(|unit| (unit, false)));
    }

    fn place(&mut self, who: usize, time: u64, units: Range<u64>, name: &str) {
        // Code is generated only in anonymous memory.
        let in_library = &self.processes[who].memory.in_library;
        if units.clone().any(|unit| in_library.get(&unit) != Some(&false)) {
            self.map_anonymous(who, time - 1, units.clone());
        }
        for unit in units {
            let holder = self.holder(who, unit, name);
            *self.uses.entry(unit).or_default() += 1;
            let process = &mut self.processes[who];
            for (_, sample) in process.waiting.extract_if(.., |(held, _)| *held == unit) {
                self.wanted[sample] = Some(holder.clone());
            }
            process.memory.holders.insert(unit, holder);
        }
    }

    fn sample(&mut self, who: usize, time: u64, unit: u64) {
        let process = &mut self.processes[who];
        let holder = process.memory.holders.get(&unit).cloned();
        if holder.is_none() && process.memory.in_library.get(&unit) != Some(&true) {
            // After an attach, code that nobody reported cannot be told from code that was freed.
            if self.attach.is_some() {
                return;
            }
            process.waiting.push((unit, self.wanted.len()));
        }
        self.recording.sample(process.pid, time, address(unit) + 5);
        self.wanted.push(holder);
    }
}
