//! Finds the dumps and maps of a recording's processes, and relates their times to its clock.

mod bounds;
mod clock;
mod estimate;
mod find;
mod fit;
mod log;
mod maps;
mod marked;
mod unmarked;

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

pub use clock::{Clock, Precision};

use crate::code::{Function, FunctionId};
use crate::error::{Error, ErrorKind, Result};
use crate::limits;
use crate::listing::{Kind, Listing};
use crate::options::Options;
use crate::ranges::RangeIndex;
use crate::recording::{Ground, LifeId, Moment, Recording};
use fit::Fit;
use log::Log;

pub struct Source {
    pub listing: Listing,
    /// As the recording numbers it.
    pub pid: u32,
    pub life: LifeId,
    pub clock: Clock,
    pub functions: Range<FunctionId>,
    /// When its marker was mapped, if that was during the recording.
    marked_at: Option<u64>,
}

#[derive(Default)]
pub struct Sources {
    pub sources: Vec<Source>,
    pub functions: Vec<Function>,
    used: Vec<bool>,
    /// From a process that forked before the recording began to the one whose dump it still maps.
    pub heirs: FxHashMap<LifeId, LifeId>,
    pub log: Log,
}

impl Sources {
    pub fn gather(recording: &Recording, options: &Options) -> Result<Self> {
        let mut all = Self::default();
        let finder = find::Finder::new(recording, options, &mut all.log)?;
        let mut tried = FxHashSet::default();
        let mut unmet = marked::attach(&finder, &mut all, &mut tried);
        unmarked::attach(&finder, &mut all, &mut tried, &mut unmet);
        for (marker, refusal) in unmet {
            let missing = || log::missing(&finder.places(&marker.path), recording, marker.life);
            all.log.warnings.push((marker.life, refusal.unwrap_or_else(missing)));
        }
        maps::attach(&finder, &mut all);

        for (number, source) in all.sources.iter_mut().enumerate() {
            let mut own = std::mem::take(&mut source.listing.functions);
            let (first, end) = (all.functions.len(), all.functions.len() + own.len());
            if end > limits::FUNCTIONS {
                let cause =
                    format!("takes the run past its limit of {} functions", limits::FUNCTIONS);
                return Err(Error::new(
                    ErrorKind::OverLimit,
                    source.listing.file.path(),
                    cause,
                    "record fewer processes",
                ));
            }
            own.iter_mut().for_each(|function| function.source = number as u32);
            source.functions = first as u32..end as u32;
            if first == 0 { all.functions = own } else { all.functions.append(&mut own) }
        }
        all.functions.shrink_to_fit();
        estimate::refine_clocks(recording, &mut all)?;
        all.used = all.find_used(recording);
        Ok(all)
    }

    fn add(
        &mut self,
        recording: &Recording,
        listing: Listing,
        Fit { life, clock, .. }: Fit,
        marked_at: Option<u64>,
    ) {
        let pid = recording.processes.life(life).pid;
        self.sources.push(Source { listing, pid, life, clock, functions: 0..0, marked_at });
    }

    pub fn listing(&self, function: &Function) -> &Listing {
        &self.sources[function.source as usize].listing
    }

    pub fn functions_of(&self, source: &Source) -> &[Function] {
        &self.functions[source.functions.start as usize..source.functions.end as usize]
    }

    /// False for a map entry that a dump or a binary covers, and for a load from before its process.
    pub fn is_used(&self, id: FunctionId) -> bool {
        self.used[id as usize]
    }

    fn find_used(&self, recording: &Recording) -> Vec<bool> {
        let mut dumps_of: FxHashMap<LifeId, Vec<&Source>> = FxHashMap::default();
        for dump in self.sources.iter().filter(|source| source.listing.kind != Kind::PerfMap) {
            dumps_of.entry(dump.life).or_default().push(dump);
        }
        let mut used = Vec::with_capacity(self.functions.len());
        for source in &self.sources {
            let functions = self.functions_of(source).iter();
            if source.listing.kind != Kind::PerfMap {
                used.extend(
                    functions.map(|load| source.place(recording, load.pid, load.time).is_some()),
                );
                continue;
            }
            let dumped = dumps_of
                .get(&source.life)
                .into_iter()
                .flatten()
                .flat_map(|dump| dump.functions.clone());
            let dumped =
                RangeIndex::new(dumped.map(|id| (id, self.functions[id as usize].range())));
            used.extend(functions.map(|entry| {
                let is_dumped =
                    |id: u32| self.functions[id as usize].range().end >= entry.range().end;
                !dumped.last(entry.start).is_some_and(is_dumped)
                    && recording.processes.ground(source.life, entry.start) != Ground::File
            }));
        }
        used
    }
}

impl Source {
    /// Its own life, and any later ones of that PID in which it was still being written.
    pub fn lives<'a>(&'a self, recording: &'a Recording) -> impl Iterator<Item = LifeId> + 'a {
        let end = (self.clock.precision == Precision::Exact)
            .then(|| self.clock.convert(self.listing.last_time));
        let is_written_in =
            move |id: LifeId| recording.processes.life(id).born.map(|born| born.time) < end;
        let lives = recording.processes.lives_of(self.pid).iter().copied();
        lives.filter(move |&id| id == self.life || id > self.life && is_written_in(id))
    }

    /// The life that a record belongs to, and its time on the recording's clock.
    /// `None` if it is from before any process with that PID.
    pub fn place(
        &self,
        recording: &Recording,
        stated_pid: u32,
        raw_time: u64,
    ) -> Option<(LifeId, u64)> {
        let processes = &recording.processes;
        let time = self.clock.convert(raw_time).clamp(1, u64::MAX - 2);
        let mut id = self.life;
        // A whole second can begin before the process that it is about.
        if self.clock.precision == Precision::Exact && self.listing.kind == Kind::Jitdump {
            let at = |pid| processes.life_at(pid, Moment { time, position: u64::MAX });
            // A forked child can go on writing to its parent's dump, under its own PID.
            let may_be_child = stated_pid != self.pid && self.listing.pid == Some(self.pid);
            let is_descendant =
                |child: &LifeId| processes.family(*child) == processes.family(self.life);
            id = may_be_child
                .then(|| at(stated_pid))
                .flatten()
                .filter(is_descendant)
                .or_else(|| at(self.pid))?;
        }
        let life = processes.life(id);
        // perf forgets a mapping that is dated before its process's fork.
        let earliest = life.born.map_or(1, |born| born.time.saturating_add(1));
        let latest = life.replaced.map_or(u64::MAX, |end| end.saturating_sub(1));
        let is_estimate =
            self.clock.precision == Precision::Estimated && self.listing.kind == Kind::Jitdump;
        Some((
            id,
            time.max(self.marked_at.filter(|_| is_estimate).unwrap_or(0)).min(latest).max(earliest),
        ))
    }
}
