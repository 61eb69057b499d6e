//! Judges whether a dump or map was written by a given process.

use crate::api::Result;
use crate::model::{Function, LifeId, Moment, TimeUnit};
use crate::os::Mapped;
use crate::read::clock::Clock;
use crate::read::jit_file::{Parsed, sample_of};
use crate::read::recording::{Marker, MemoryKind, Recording};
use crate::util::limits;

#[derive(Clone, Copy)]
pub struct Score {
    pub life: LifeId,
    pub clock: Clock,
    /// Of a sample of the functions that lie in no file, those in the process's JIT memory.
    pub inside: u32,
    outside: u32,
}

impl Score {
    /// `Err` says how the source shows that it is from another run.
    pub fn of(parsed: &Parsed, id: LifeId, recording: &Recording) -> Result<Self, &'static str> {
        let processes = &recording.processes;
        let life = &processes.lives[id];
        let is_timeless = parsed.history.unit == TimeUnit::None;
        let clock = Clock::choose(&parsed.history, life, recording)
            .ok_or("its times lie outside the life of the process")?;
        let began = recording.birth_second(life);
        let predates = |file: &Mapped| began.is_some_and(|began| file.modified() < began - 2);
        // If the recording too seems older than its process, an archive has reset the files' times.
        if is_timeless && predates(&parsed.file.bytes) && !predates(&recording.input.main) {
            return Err("it was last written before the process began");
        }

        let is_in_time = |function: &Function| {
            !clock.is_exact() || clock.convert(function.time) <= processes.last_time
        };
        // A dump can go on through an exec.
        let kind_at = |function: &Function| {
            let then = processes.life_at(life.pid, Moment::end_of(clock.convert(function.time)));
            let owner = then.filter(|&later| later > id && clock.is_exact());
            processes.kind_at(owner.unwrap_or(id), function.start)
        };
        // Every container's dump may be tried on every process, so only a sample is looked at.
        let all = &parsed.functions[..parsed.functions.partition_point(is_in_time)];

        let mut score = Self { life: id, clock, inside: 0, outside: 0 };
        for function in sample_of(all) {
            match kind_at(function) {
                MemoryKind::JitMemory => score.inside += 1,
                MemoryKind::Unknown => score.outside += 1,
                MemoryKind::File => {}
            }
        }
        let has_evidence =
            processes.has_jit_memory(id) || is_timeless && !life.memory.mappings().is_empty();
        if score.inside == 0 && score.outside > 0 && has_evidence && !recording.has_lost_records {
            return Err("none of its functions lies in the process's JIT memory");
        }
        Ok(score)
    }

    /// No other run began its dump in the instant in which this one mapped it. That outweighs the
    /// addresses, since a recording does not show memory that was moved with `mremap`.
    pub fn by_start(dump: &Parsed, marker: &Marker, recording: &Recording) -> Option<Self> {
        const INSTANT: u64 = 10_000_000;
        let clock =
            Clock::choose(&dump.history, &recording.processes.lives[marker.life], recording)?;
        let is_simultaneous =
            clock.convert(dump.history.first_time).distance(marker.time?) < INSTANT;
        let score = Self { life: marker.life, clock, inside: 0, outside: 0 };
        (clock.is_exact() && is_simultaneous).then_some(score)
    }

    /// The best of one PID's lives for a source. Of equals, it is the latest with its own JIT memory.
    pub fn best(
        parsed: &Parsed,
        lives: &[LifeId],
        recording: &Recording,
    ) -> Result<Self, &'static str> {
        let lives = &lives[lives.len().saturating_sub(limits::ANCESTORS)..];
        let scored: Vec<_> = lives.iter().map(|&life| Self::of(parsed, life, recording)).collect();
        let has_own_memory =
            |score: &Self| recording.processes.lives[score.life].memory.has_jit_memory;
        let best = scored.iter().flatten().max_by_key(|score| {
            (score.inside, score.inside > 0 && has_own_memory(score), score.life)
        });
        match best.filter(|score| score.inside > 0) {
            Some(score) => Ok(*score),
            // The lives before an exec are short, and too bare to contradict anything.
            None => scored.last().copied().unwrap_or(Err("no process could have written it")),
        }
    }

    /// How much of the source fits, in quarters.
    pub fn grade(&self) -> u32 {
        (4 * self.inside).div_ceil((self.inside + self.outside).max(1))
    }

    /// The one life, of those that lack such a source, whose memory holds most of its functions.
    pub fn by_address(parsed: &Parsed, lives: &[LifeId], recording: &Recording) -> Option<Self> {
        let scored = lives.iter().filter_map(|&life| Self::of(parsed, life, recording).ok());
        let scores: Vec<Self> = scored.filter(|score| score.inside > score.outside).collect();
        let most = scores.iter().map(|score| score.inside).max()?;
        let mut best = scores.iter().filter(|score| score.inside == most);
        let first = best.next()?;
        let family = |score: &Self| recording.processes.lives[score.life].family;
        best.all(|other| family(other) == family(first)).then_some(*first)
    }
}
