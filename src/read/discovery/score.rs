//! Judges whether a dump or map was written by a given process.

use super::age::Age;
use crate::api::Result;
use crate::model::{Function, ImageId, Moment, Time, TimeUnit};
use crate::read::clock::Clock;
use crate::read::jit_file::{Parsed, sample_of};
use crate::read::recording::{Marker, MemoryKind, Recording};
use crate::util::limits;

/// How long a runtime may take between mapping its dump and writing the header.
const INSTANT: u64 = 10_000_000;
pub const ELSEWHERE: &str = "none of its functions lies in the process's JIT memory";

#[derive(Clone, Copy)]
pub struct Score {
    pub image: ImageId,
    pub clock: Clock,
    /// Of a sample of the functions that lie in no file, those in the process's JIT memory.
    pub inside: u32,
    pub outside: u32,
    /// Whether only the file's date says when it was written, and that is after the process ended.
    pub is_newer: bool,
}

impl Score {
    /// `Err` says how the JIT file shows that it is from another run.
    pub fn of(parsed: &Parsed, id: ImageId, recording: &Recording) -> Result<Self, &'static str> {
        let processes = &recording.processes;
        let image = &processes.images[id];
        let is_timeless = parsed.history.unit == TimeUnit::None;
        let clock = Clock::choose(&parsed.history, image, recording)
            .ok_or("its times lie outside the life of the process")?;
        let age = if clock.is_exact() {
            Age::Plausible
        } else {
            Age::of(&parsed.file.bytes, id, recording)
        };
        match age {
            Age::Older => return Err("it was last written before the process began"),
            Age::Rewritten => return Err("it was written again after the process had ended"),
            Age::Plausible | Age::Newer => {}
        }
        // Clocks that count from boot stay close, so times that fit as they stand vouch for a copy.
        let is_newer = age == Age::Newer
            && (is_timeless || !Clock::SAME.is_within(&parsed.history, image, processes));

        let is_in_time = |function: &Function| {
            !clock.is_exact() || clock.convert(function.time) <= processes.last_time
        };
        // A dump can go on through an exec.
        let kind_at = |function: &Function| {
            let then = processes.image_at(image.pid, Moment::end_of(clock.convert(function.time)));
            let owner = then.filter(|&later| later > id && clock.is_exact());
            processes.kind_at(owner.unwrap_or(id), function.start)
        };
        // Every container's dump may be tried on every process, so only a sample is looked at.
        let all = &parsed.functions[..parsed.functions.partition_point(is_in_time)];

        let mut score = Self { image: id, clock, inside: 0, outside: 0, is_newer };
        let mut has_builtins = false;
        for function in sample_of(all) {
            match kind_at(function) {
                MemoryKind::JitMemory => score.inside += 1,
                MemoryKind::Unknown => score.outside += 1,
                MemoryKind::File => has_builtins = true,
            }
        }
        let has_evidence =
            processes.has_jit_memory(id) || is_timeless && !image.memory.mappings().is_empty();
        if score.inside > 0 || score.outside == 0 || !has_evidence || recording.has_lost_records {
            return Ok(score);
        }
        let seen = recording.unmapped_samples(id);
        let was_moved =
            seen.is_some_and(|seen| all.iter().any(|function| seen.ran_unmapped(function.range())));
        // V8 lists its builtins, and bytecode in memory that is not executable, before it compiles.
        let compiled_nothing = has_builtins && !seen.is_some_and(|seen| seen.ran_in_jit_memory);
        if was_moved || compiled_nothing { Ok(score) } else { Err(ELSEWHERE) }
    }

    /// No other run began its dump between this process's start and its marker. That outweighs the
    /// addresses, since a recording does not show memory that was moved with `mremap`.
    pub fn by_start(dump: &Parsed, marker: &Marker, recording: &Recording) -> Option<Self> {
        let processes = &recording.processes;
        let image = &processes.images[marker.image];
        let clock = Clock::choose(&dump.history, image, recording).filter(Clock::is_exact)?;
        let marked = marker.time?;
        let is_own = match dump.history.opened.map(|opened| clock.convert(opened)) {
            Some(opened) => {
                let earliest =
                    image.born.map_or(Time(marked.0.saturating_sub(INSTANT)), |born| born.time);
                (earliest..marked.plus(INSTANT)).contains(&opened)
            }
            None => image.born.is_some() && clock.is_within(&dump.history, image, processes),
        };
        is_own.then_some(Self {
            image: marker.image,
            clock,
            inside: 0,
            outside: 0,
            is_newer: false,
        })
    }

    /// Whether no mapping vouches for a dump that was begun after its marker was mapped.
    pub fn postdates(&self, dump: &Parsed, marker: &Marker) -> bool {
        let is_later =
            |(opened, marked): (_, Time)| self.clock.convert(opened) > marked.plus(INSTANT);
        self.inside == 0
            && self.outside > 0
            && self.clock.is_exact()
            && dump.history.opened.zip(marker.time).is_some_and(is_later)
    }

    /// The best of one PID's images for a JIT file. Of equals, it is the latest with its own JIT memory.
    pub fn best(
        parsed: &Parsed,
        images: &[ImageId],
        recording: &Recording,
    ) -> Result<Self, &'static str> {
        let images = &images[images.len().saturating_sub(limits::ANCESTORS)..];
        let scored: Vec<_> =
            images.iter().map(|&image| Self::of(parsed, image, recording)).collect();
        let has_own_memory =
            |score: &Self| recording.processes.images[score.image].memory.has_jit_memory;
        let best = scored.iter().flatten().max_by_key(|score| {
            (score.inside, score.inside > 0 && has_own_memory(score), score.image)
        });
        match best.filter(|score| score.inside > 0) {
            Some(score) => Ok(*score),
            // The images before an exec are short, and too bare to contradict anything.
            None => scored.last().copied().unwrap_or(Err("no process could have written it")),
        }
    }

    /// How much of the file fits, in quarters.
    pub fn grade(&self) -> u32 {
        (4 * self.inside).div_ceil((self.inside + self.outside).max(1))
    }

    /// The one image, of those that lack such a JIT file, whose memory holds most of its functions.
    pub fn by_address(parsed: &Parsed, images: &[ImageId], recording: &Recording) -> Option<Self> {
        let scored = images.iter().filter_map(|&image| Self::of(parsed, image, recording).ok());
        let scores: Vec<Self> = scored.filter(|score| score.inside > score.outside).collect();
        let most = scores.iter().map(|score| score.inside).max()?;
        let mut best = scores.iter().filter(|score| score.inside == most);
        let first = best.next()?;
        let image = |score: &Self| &recording.processes.images[score.image];
        let start = sample_of(&parsed.functions).next()?.start;
        let shared = |score: &Self| {
            recording.processes.mapping_at(score.image, start, Moment::end_of(Time::END))?.shared
        };
        let is_related = |other: &Self| {
            image(other).fork_tree == image(first).fork_tree
                || shared(first).is_some() && shared(other) == shared(first)
        };
        best.all(is_related).then_some(*first)
    }
}
