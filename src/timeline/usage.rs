//! The pass over every sample: which functions it can show, which mappings perf still needs for
//! that, and how many samples get a name.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;

use super::Timeline;
use super::memo::{Memo, Settled};
use super::regions::Regions;
use super::resolve::{Doubt, Finding, Resolution, Resolver};
use crate::code::FunctionId;
use crate::error::Result;
use crate::format::perf_data::Sample;
use crate::options::Progress;
use crate::recording::{LifeId, Moment, Recording, Sighting};
use crate::sources::Sources;

/// A mapping to write just before the first sample that needs it.
pub struct Patch {
    /// That sample's position and time.
    pub before: u64,
    pub time: u64,
    pub life: LifeId,
    /// A thread that is alive then.
    pub tid: u32,
    /// Part or all of the function.
    pub range: Range<u64>,
    /// `None` blanks the range out.
    pub function: Option<FunctionId>,
}

/// Samples, by their sampled address.
#[derive(Default)]
pub struct Tally {
    pub named: u64,
    pub with_line: u64,
    /// By source.
    pub in_doubt: FxHashMap<(u32, Doubt), u64>,
    pub unreported: FxHashMap<LifeId, u64>,
    /// By the file that an earlier injection mapped.
    pub injected: FxHashMap<u32, u64>,
}

pub struct Usage {
    /// In file order.
    pub patches: Vec<Patch>,
    pub tally: Tally,
    /// False if aux trace has too many mappings for every name under them to be restored.
    pub is_restored: bool,
    /// Empty if any function can be shown.
    seen: Vec<AtomicBool>,
}

impl Usage {
    pub fn is_seen(&self, function: FunctionId) -> bool {
        self.seen.get(function as usize).is_none_or(|seen| seen.load(Relaxed))
    }

    pub fn new(
        recording: &Recording,
        sources: &Sources,
        timeline: &Timeline,
        progress: &Progress,
    ) -> Result<Self> {
        let pass = Pass {
            resolver: Resolver { recording, sources, timeline },
            regions: Regions::new(&sources.functions),
            seen: sources.functions.iter().map(|_| AtomicBool::new(false)).collect(),
            lineless: sources.functions.iter().map(|_| OnceLock::new()).collect(),
        };
        let has_jit = recording
            .processes
            .lives
            .iter()
            .any(|life| life.memory.has_jit_memory || life.is_injected);
        let mut all = Batch::default();
        if has_jit || !sources.functions.is_empty() {
            let done = AtomicU64::new(0);
            let span_done = || {
                progress.tell(
                    "reading samples",
                    done.fetch_add(1, Relaxed) + 1,
                    recording.spans.len() as u64,
                )
            };
            let expected = recording.samples.min(2 * sources.functions.len() as u64);
            for (batch, _) in recording.fold_samples(
                || (Batch::default(), Memo::new(expected)),
                |batch, sample, seen| pass.visit(batch, sample, seen),
                span_done,
            )? {
                all.absorb(batch);
            }
        }
        let is_restored = !recording.has_aux_trace || pass.restore_everything(&mut all);
        let mut patches: Vec<Patch> = all.patches.into_values().collect();
        patches.sort_unstable_by_key(|patch| {
            (patch.before, patch.time, patch.life, patch.range.start)
        });
        let seen = if recording.has_aux_trace { Vec::new() } else { pass.seen };
        Ok(Self { patches, tally: all.tally, is_restored, seen })
    }
}

struct Pass<'run> {
    resolver: Resolver<'run>,
    regions: Regions,
    seen: Vec<AtomicBool>,
    /// The offsets in each sampled function that have no line.
    lineless: Vec<OnceLock<Box<[Range<u32>]>>>,
}

/// A life, a cell's start, and the last record that changed it. One patch serves each.
type PatchKey = (LifeId, u64, Moment);

#[derive(Default)]
struct Batch {
    patches: FxHashMap<PatchKey, Patch>,
    tally: Tally,
}

/// How many low bits the addresses that share a place in the memo differ in.
const JIT_BLOCK_BITS: u32 = 6;
const OTHER_BLOCK_BITS: u32 = 16;

impl Pass<'_> {
    fn visit(&self, (batch, memo): &mut (Batch, Memo), sample: &Sample, seen: Sighting) {
        let now = self.tick(seen.moment);
        let mut find = |batch: &mut Batch, address: u64, block_bits: u32| {
            let block = address >> block_bits;
            memo.find(seen.life, block, address, now)
                .unwrap_or_else(|| self.remember(batch, memo, block, address, &seen))
        };
        if let Some(ip) = seen.user_ip {
            let bits = if self.regions.may_hold(ip) { JIT_BLOCK_BITS } else { OTHER_BLOCK_BITS };
            let finding = find(batch, ip, bits);
            self.count(&mut batch.tally, seen.life, ip, finding);
        }
        if !self.seen.is_empty() {
            sample.each_other_address(|address, _| {
                if self.regions.may_hold(address) {
                    find(batch, address, JIT_BLOCK_BITS);
                }
            });
        }
    }

    fn tick(&self, moment: Moment) -> u64 {
        if self.resolver.recording.events.have_times { moment.time } else { moment.position }
    }

    #[inline(never)]
    fn remember(
        &self,
        batch: &mut Batch,
        memo: &mut Memo,
        block: u64,
        address: u64,
        seen: &Sighting,
    ) -> Finding {
        let Resolution { finding, needs_patch, cell, during } = self.settle(batch, address, *seen);
        // An earlier sample, later in the file, must still move the patch forward.
        let after = self.tick(if needs_patch { seen.moment } else { during.start });
        let before = self.tick(during.end);
        memo.insert(block, Settled { life: seen.life, cell, after, before, finding });
        finding
    }

    fn settle(&self, batch: &mut Batch, address: u64, seen: Sighting) -> Resolution {
        let Sighting { life, tid, moment, .. } = seen;
        let found = self.resolver.resolve(life, address, moment);
        let function =
            if let Finding::Named(function, _) = found.finding { Some(function) } else { None };
        if let Some(seen) =
            function.map(|id| &self.seen[id as usize]).filter(|seen| !seen.load(Relaxed))
        {
            seen.store(true, Relaxed);
        }
        if found.needs_patch {
            let patch = Patch {
                before: moment.position,
                time: moment.time,
                life,
                tid,
                range: found.cell.clone(),
                function,
            };
            batch.add_patch((life, found.cell.start, found.during.start), patch);
        }
        found
    }

    fn count(&self, tally: &mut Tally, life: LifeId, ip: u64, finding: Finding) {
        let sources = self.resolver.sources;
        let mut doubt = |id: FunctionId, doubt| {
            *tally.in_doubt.entry((sources.functions[id as usize].source, doubt)).or_default() += 1
        };
        match finding {
            Finding::Named(id, doubts) => {
                doubts.into_iter().for_each(|kind| doubt(id, kind));
                tally.named += 1;
                tally.with_line += u64::from(self.has_line(id, ip));
            }
            Finding::Ambiguous(id, kind) => doubt(id, kind),
            Finding::Unreported => *tally.unreported.entry(life).or_default() += 1,
            Finding::Injected(file) => *tally.injected.entry(file).or_default() += 1,
            Finding::NotJit => {}
        }
    }

    fn has_line(&self, id: FunctionId, ip: u64) -> bool {
        let function = &self.resolver.sources.functions[id as usize];
        let find_gaps = || {
            let rows = self.resolver.sources.listing(function).lines(function).rows;
            let ends = rows.iter().map(|row| row.offset).chain([function.size]);
            let starts = [(0, 0)].into_iter().chain(rows.iter().map(|row| (row.offset, row.line)));
            starts
                .zip(ends)
                .filter(|&((start, line), end)| line == 0 && start < end)
                .map(|((start, _), end)| start..end)
                .collect()
        };
        function.has_lines && {
            let (gaps, offset) =
                (self.lineless[id as usize].get_or_init(find_gaps), (ip - function.start) as u32);
            !gaps
                .get(gaps.partition_point(|gap| gap.end <= offset))
                .is_some_and(|gap| gap.contains(&offset))
        }
    }

    /// Aux trace can show any address, so each name is put back right after the mapping that hid it.
    /// Returns whether that stayed within bounds.
    fn restore_everything(&self, batch: &mut Batch) -> bool {
        let mut budget = 1_000_000 + 4 * self.seen.len();
        for (id, life) in (0..).zip(&self.resolver.recording.processes.lives) {
            for mapping in life.memory.mappings().iter().filter(|mapping| mapping.is_jit_memory()) {
                let (mut address, after) = (
                    mapping.range.start,
                    Moment { position: mapping.moment.position + 1, ..mapping.moment },
                );
                while address < mapping.range.end {
                    let Some(left) = budget.checked_sub(1) else { return false };
                    (address, budget) = (
                        self.settle(
                            batch,
                            address,
                            Sighting { life: id, tid: life.pid, moment: after, user_ip: None },
                        )
                        .cell
                        .end,
                        left,
                    );
                }
            }
        }
        true
    }
}

impl Batch {
    fn add_patch(&mut self, key: PatchKey, patch: Patch) {
        if self
            .patches
            .get(&key)
            .is_none_or(|old| (patch.time, patch.before) < (old.time, old.before))
        {
            self.patches.insert(key, patch);
        }
    }

    fn absorb(&mut self, other: Self) {
        fn add<Key: Eq + std::hash::Hash>(
            sums: &mut FxHashMap<Key, u64>,
            more: FxHashMap<Key, u64>,
        ) {
            more.into_iter().for_each(|(key, count)| *sums.entry(key).or_default() += count);
        }
        other.patches.into_iter().for_each(|(key, patch)| self.add_patch(key, patch));
        self.tally.named += other.tally.named;
        self.tally.with_line += other.tally.with_line;
        add(&mut self.tally.in_doubt, other.tally.in_doubt);
        add(&mut self.tally.unreported, other.tally.unreported);
        add(&mut self.tally.injected, other.tally.injected);
    }
}
