//! Judges whether a dump or map was written by a given process.

use rustc_hash::FxHashSet;

use super::clock::{Clock, Precision, first_time};
use crate::code::Function;
use crate::host::Mapped;
use crate::limits;
use crate::listing::{Kind, Listing};
use crate::recording::{Ground, LifeId, Marker, Moment, Recording};

/// Processes below this PID on a host are the kernel's and early boot's, so a runtime that
/// had one ran in a PID namespace.
pub const FIRST_HOST_PID: u32 = 300;

#[derive(Clone, Copy)]
pub struct Fit {
    pub life: LifeId,
    pub clock: Clock,
    /// Of a sample of the functions that lie in no file, those in the process's JIT memory.
    pub inside: u32,
    outside: u32,
}

impl Fit {
    /// `Err` says how the source shows that it is from another run.
    pub fn judge(
        listing: &Listing,
        id: LifeId,
        recording: &Recording,
    ) -> Result<Self, &'static str> {
        let (processes, life) = (&recording.processes, recording.processes.life(id));
        let clock = Clock::choose(listing, life, recording)
            .ok_or("its times lie outside the life of the process")?;
        let began = recording.birth_second(life);
        let predates = |file: &Mapped| began.is_some_and(|began| file.modified() < began - 2);
        // If the recording too seems older than its process, an archive has reset the files' times.
        if listing.kind == Kind::PerfMap
            && predates(&listing.file)
            && !predates(&recording.input.main)
        {
            return Err("it was last written before the process began");
        }

        let is_in_time = |function: &Function| {
            clock.precision != Precision::Exact
                || clock.convert(function.time) <= recording.last_time
        };
        // A dump can go on through an exec.
        let life_at = |time| {
            processes.life_at(life.pid, Moment { time: clock.convert(time), position: u64::MAX })
        };
        let ground = |function: &Function| {
            let owner = life_at(function.time)
                .filter(|&later| later > id && clock.precision == Precision::Exact);
            processes.ground(owner.unwrap_or(id), function.start)
        };
        // Every container's dump may be tried on every process, so only a sample is looked at.
        let all = &listing.functions[..listing.functions.partition_point(is_in_time)];
        let ends = all.iter().take(16).chain(all.iter().rev().take(32));
        let sampled = all.iter().step_by(all.len() / 128 + 1).chain(ends);
        let mut fit = Self { life: id, clock, inside: 0, outside: 0 };
        for function in sampled {
            match ground(function) {
                Ground::JitMemory => fit.inside += 1,
                Ground::Unknown => fit.outside += 1,
                Ground::File => {}
            }
        }
        let has_jit_memory = processes.ancestry(id).any(|life| life.memory.has_jit_memory);
        let has_evidence =
            has_jit_memory || listing.kind == Kind::PerfMap && !life.memory.mappings().is_empty();
        if fit.inside == 0 && fit.outside > 0 && has_evidence && !recording.has_lost_records {
            return Err("none of its functions lies in the process's JIT memory");
        }
        Ok(fit)
    }

    /// No other run began its dump in the instant in which this one mapped it. That outweighs the
    /// addresses, since a recording does not show memory that was moved with `mremap`.
    pub fn by_start(dump: &Listing, marker: &Marker, recording: &Recording) -> Option<Self> {
        const INSTANT: u64 = 10_000_000;
        let clock = Clock::choose(dump, recording.processes.life(marker.life), recording)?;
        let is_simultaneous =
            marker.time != 0 && clock.convert(first_time(dump)).abs_diff(marker.time) < INSTANT;
        let fit = Self { life: marker.life, clock, inside: 0, outside: 0 };
        (clock.precision == Precision::Exact && is_simultaneous).then_some(fit)
    }

    /// The best of one PID's lives for a source. Of equals, it is the latest with its own JIT memory.
    pub fn best(
        listing: &Listing,
        lives: &[LifeId],
        recording: &Recording,
    ) -> Result<Self, &'static str> {
        let lives = &lives[lives.len().saturating_sub(limits::ANCESTORS)..];
        let judged: Vec<_> =
            lives.iter().map(|&life| Self::judge(listing, life, recording)).collect();
        let has_own_memory = |fit: &Self| recording.processes.life(fit.life).memory.has_jit_memory;
        let best = judged
            .iter()
            .flatten()
            .max_by_key(|fit| (fit.inside, fit.inside > 0 && has_own_memory(fit), fit.life));
        match best.filter(|fit| fit.inside > 0) {
            Some(fit) => Ok(*fit),
            // The lives before an exec are short, and too bare to contradict anything.
            None => judged.last().copied().unwrap_or(Err("no process could have written it")),
        }
    }

    /// How much of the source fits, in quarters.
    pub fn grade(&self) -> u32 {
        (4 * self.inside).div_ceil((self.inside + self.outside).max(1))
    }

    /// The lives that have JIT memory of their own and are not yet `served`.
    pub fn needy(recording: &Recording, served: &FxHashSet<LifeId>) -> Vec<LifeId> {
        let lives = (0..).zip(&recording.processes.lives);
        let jitting = lives.filter(|(_, life)| life.memory.has_jit_memory && !life.is_injected);
        jitting.map(|(id, _)| id).filter(|id| !served.contains(id)).collect()
    }

    /// The one life, of those that lack such a source, whose memory holds most of its functions.
    pub fn by_address(listing: &Listing, lives: &[LifeId], recording: &Recording) -> Option<Self> {
        let judged = lives.iter().filter_map(|&life| Self::judge(listing, life, recording).ok());
        let fits: Vec<Self> = judged.filter(|fit| fit.inside > fit.outside).collect();
        let most = fits.iter().map(|fit| fit.inside).max()?;
        let mut best = fits.iter().filter(|fit| fit.inside == most);
        let (first, family) = (best.next()?, |fit: &Self| recording.processes.family(fit.life));
        best.all(|other| family(other) == family(first)).then_some(*first)
    }
}
