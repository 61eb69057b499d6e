//! Finds the bytes of JIT code that samples point to.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::api::Result;
use crate::format::perf_data::{Sample, context};
use crate::model::{FunctionId, ImageId, Moment, Pid};
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::naming::{CachedResolver, Period, Resolver};
use crate::resolve::stacks::{Stacks, Unwinder, join_chain};

/// A byte of a compilation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    /// A load, since code that has moved is still the same code.
    pub load: FunctionId,
    pub offset: u32,
    /// Whether a sample was taken there. Otherwise it is only a frame of call chains.
    pub is_sampled: bool,
}

/// What a word of a sample means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    NoAddress,
    Sampled,
    /// A byte of the instruction that the frame is at.
    Within,
    /// The byte after a call.
    Return,
}

#[derive(Clone, Copy)]
pub struct ChainWord {
    pub word: u64,
    pub site: Option<Site>,
    role: Role,
}

/// One thread's state. Most samples share their outer frames with the last, so those are kept.
pub struct SiteFinder<'run> {
    resolver: &'run Resolver<'run>,
    /// A load, and what to add to an address, with wrapping, to get the offset in its code.
    cache: CachedResolver<'run, Option<(FunctionId, u64)>>,
    unwinder: Option<Unwinder<'run>>,
    words: Vec<u64>,
    /// The last sample's call chain, from its outermost word.
    pub chain: Vec<ChainWord>,
    /// The process and the times for which all of its sites hold.
    image: Option<ImageId>,
    period: Period,
}

impl<'run> SiteFinder<'run> {
    pub fn new(
        recording: &Recording,
        resolver: &'run Resolver<'run>,
        stacks: Option<&'run Stacks>,
    ) -> Self {
        Self {
            resolver,
            cache: CachedResolver::new(resolver, recording),
            unwinder: stacks.map(Stacks::unwinder),
            words: Vec::new(),
            chain: Vec::new(),
            image: None,
            period: Period::ALWAYS,
        }
    }

    pub fn sampled_site(&mut self, seen: SampleContext) -> Option<Site> {
        self.site_at(seen.user_ip?, true, seen).0
    }

    /// Makes [`Self::chain`] that of `sample`, and returns how many of its words are as they were.
    pub fn follow_chain(&mut self, sample: &Sample, seen: SampleContext) -> usize {
        let caller = self.read_words(sample, seen);
        let mut kept = 0;
        if self.image == Some(seen.image) && self.period.contains(self.cache.tick(seen.moment)) {
            let both = self.chain.iter().zip((0..self.words.len()).rev());
            kept = both
                .take_while(|&(old, at)| {
                    old.word == self.words[at] && old.role == self.role(at, caller, seen)
                })
                .count();
        }
        if kept == 0 {
            self.image = Some(seen.image);
            self.period = Period::ALWAYS;
        }
        self.chain.truncate(kept);
        for &word in &self.words[..self.words.len() - kept] {
            self.cache.prefetch(seen.image, word);
        }
        for at in (0..self.words.len() - kept).rev() {
            let word = self.words[at];
            let role = self.role(at, caller, seen);
            let site = match role {
                Role::NoAddress => None,
                Role::Sampled => self.chain_site(word, true, seen),
                Role::Within => self.chain_site(word, false, seen),
                // A runtime can also make up a return address, to the start of a stub.
                Role::Return => (self.chain_site(word.wrapping_sub(1), false, seen))
                    .or_else(|| self.chain_site(word, false, seen)),
            };
            self.chain.push(ChainWord { word, site, role });
        }
        kept
    }

    /// Returns the role that callers have among the words.
    fn read_words(&mut self, sample: &Sample, seen: SampleContext) -> Role {
        if let Some(unwinder) = &mut self.unwinder
            && let Some(stack) = unwinder.unwind(sample, seen)
        {
            join_chain(sample, stack.frames, &mut self.words);
            return Role::Within;
        }
        self.words.clear();
        self.words.extend(sample.chain_words());
        Role::Return
    }

    #[inline]
    fn role(&self, at: usize, caller: Role, seen: SampleContext) -> Role {
        let word = self.words[at];
        let previous = if at == 0 { context::USER } else { self.words[at - 1] };
        if context::is_marker(word) || previous == context::USER_DEFERRED {
            Role::NoAddress
        } else if !context::is_marker(previous) {
            caller
        } else if seen.user_ip == Some(word) {
            Role::Sampled
        } else {
            Role::Within
        }
    }

    #[inline]
    fn chain_site(&mut self, address: u64, is_sampled: bool, seen: SampleContext) -> Option<Site> {
        let (site, period) = self.site_at(address, is_sampled, seen);
        self.period.after = self.period.after.max(period.after);
        self.period.before = self.period.before.min(period.before);
        site
    }

    #[inline]
    fn site_at(
        &mut self,
        address: u64,
        is_sampled: bool,
        seen: SampleContext,
    ) -> (Option<Site>, Period) {
        let (found, period) = self.cache.get(seen.image, address, seen.moment, |found| {
            let id = found.attribution.function()?;
            let function = &self.resolver.jit_code.functions[id];
            Some((id - function.distance_to_load(), found.shift.wrapping_sub(function.start)))
        });
        let site = found.map(|(load, to_offset)| Site {
            load,
            offset: address.wrapping_add(to_offset) as u32,
            is_sampled,
        });
        (site, period)
    }
}

/// The earliest sample of a process that has a site.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FirstSample {
    pub moment: Moment,
    pub pid: Pid,
    pub tid: Pid,
}

/// What all samples point to.
#[derive(Default)]
pub struct Survey {
    /// Sorted, and distinct.
    pub sites: Vec<Site>,
    /// In file order.
    pub first_samples: Vec<FirstSample>,
}

struct Worker<'run> {
    finder: SiteFinder<'run>,
    sites: FxHashSet<Site>,
    first_samples: FxHashMap<ImageId, FirstSample>,
}

impl Survey {
    pub fn new(
        recording: &Recording,
        resolver: &Resolver,
        stacks: Option<&Stacks>,
    ) -> Result<Self> {
        if resolver.jit_code.functions.is_empty() {
            return Ok(Self::default());
        }
        let workers = recording.fold_samples(
            || Worker {
                finder: SiteFinder::new(recording, resolver, stacks),
                sites: FxHashSet::default(),
                first_samples: FxHashMap::default(),
            },
            |worker, sample, seen| worker.visit(recording, sample, seen),
            || (),
        )?;
        let mut sites = Vec::new();
        let mut firsts = Vec::new();
        for worker in workers {
            sites.extend(worker.sites);
            firsts.extend(worker.first_samples);
        }
        sites.par_sort_unstable();
        sites.dedup();
        firsts.sort_unstable();
        firsts.dedup_by_key(|(image, _)| *image);
        let mut first_samples: Vec<_> = firsts.into_iter().map(|(_, first)| first).collect();
        first_samples.sort_unstable_by_key(|first| first.moment.sequence);
        Ok(Self { sites, first_samples })
    }
}

impl Worker<'_> {
    fn visit(&mut self, recording: &Recording, sample: &Sample, seen: SampleContext) {
        let sampled = self.finder.sampled_site(seen);
        let kept = self.finder.follow_chain(sample, seen);
        let chain = &self.finder.chain;
        self.sites.extend(sampled);
        self.sites.extend(chain[kept..].iter().filter_map(|word| word.site));
        if sampled.is_some() || chain.iter().any(|word| word.site.is_some()) {
            let pid = recording.processes.images[seen.image].pid;
            let this = FirstSample { moment: seen.moment, pid, tid: seen.tid };
            let first = self.first_samples.entry(seen.image).or_insert(this);
            *first = this.min(*first);
        }
    }
}
