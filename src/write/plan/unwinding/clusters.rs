//! Finds the sampled functions that an unwinder meets at the same addresses.

use std::ops::Range;

use crate::model::{FunctionId, ImageId, Moment};
use crate::util::RangeMap;
use crate::write::elf::{MOST_ANCHORED_MEMBERS, MOST_ANCHORED_SPAN};
use crate::write::plan::Group;
use crate::write::plan::packs::MOST_WEIGHT;

/// A function that some sample's stack can show.
pub struct Visited {
    pub id: FunctionId,
    pub range: Range<u64>,
    pub(super) group: Group,
    pub weight: u32,
    /// Whether the options or its JIT file call for a pack.
    pub is_packed: bool,
    /// A hash of its addresses and unwinding rules, if it has rules.
    pub rules: Option<u64>,
    /// The first and the last sample that can show it.
    pub first_seen: Moment,
    pub last_seen: Moment,
    pub samples: u64,
    /// How many processes show it.
    pub images: u64,
    /// The one process that has it, unless it was there at a fork.
    pub owner: Option<ImageId>,
}

/// Functions that overlap, directly or through others. Most are alone in theirs.
pub struct Cluster<'a> {
    pub range: Range<u64>,
    /// Nothing else that an unwinder meets lies from here up to its start.
    pub floor: u64,
    /// In the order in which samples first show them. No two functions of a layer overlap.
    pub layers: Vec<Vec<&'a Visited>>,
}

impl<'a> Cluster<'a> {
    fn new(mut functions: Vec<&'a Visited>, range: Range<u64>, floor: u64) -> Self {
        functions.sort_by_key(|function| (function.first_seen, function.id));
        let mut layers: Vec<Vec<&Visited>> = Vec::new();
        let mut taken = RangeMap::new();
        let mut load = Load::default();
        for function in functions {
            let mut overlaps = false;
            taken.insert(function.range.clone(), (), |_, ()| overlaps = true);
            load = load.with(&[function]);
            match layers.last_mut() {
                Some(layer) if !overlaps && load.fits() && layer[0].group == function.group => {
                    layer.push(function);
                }
                _ => {
                    layers.push(vec![function]);
                    taken = RangeMap::new();
                    taken.insert(function.range.clone(), (), |_, ()| ());
                    load = Load::default().with(&[function]);
                }
            }
        }
        for layer in &mut layers {
            layer.sort_by_key(|function| function.range.start);
        }
        Self { range, floor, layers }
    }

    pub fn functions(&self) -> impl Iterator<Item = &'a Visited> {
        self.layers.iter().flatten().copied()
    }

    /// Whether one function's rules would be wrong for another at the same address.
    pub fn is_contested(&self) -> bool {
        self.functions().any(|function| function.rules != self.layers[0][0].rules)
    }

    /// The group of its functions, if they all have the same.
    pub(super) fn group(&self) -> Option<Group> {
        let group = self.layers[0][0].group;
        self.functions().all(|function| function.group == group).then_some(group)
    }
}

/// What a file holds so far.
#[derive(Clone, Copy, Default)]
pub struct Load {
    members: usize,
    weight: u32,
}

impl Load {
    pub fn with(self, functions: &[&Visited]) -> Self {
        let weights = functions.iter().map(|function| function.weight);
        Self {
            members: self.members + functions.len(),
            weight: weights.fold(self.weight, u32::saturating_add),
        }
    }

    pub fn fits(self) -> bool {
        self.members <= MOST_ANCHORED_MEMBERS && self.weight <= MOST_WEIGHT
    }
}

/// Divides the functions of one fork tree of processes, sorted by address, into runs of clusters with
/// nothing between them: neither one of the sorted `file_bounds` nor code of the same process.
///
/// Forked processes compile different code at the same addresses, but perf unwinds each process
/// apart from the others. So wherever none has inherited code, each gets runs of its own.
pub fn runs<'a>(fork_tree: &'a [Visited], file_bounds: &[u64]) -> Vec<Vec<Cluster<'a>>> {
    let all: Vec<&Visited> = fork_tree.iter().collect();
    let is_owned = |overlapping: &Overlapping| {
        overlapping.functions.iter().all(|function| function.owner.is_some())
    };
    let mut runs = Vec::new();
    let mut common = Vec::new();
    let mut common_floor = 0;
    let mut reached = 0;
    for zone in overlapping(&all).chunk_by(|a, b| is_owned(a) == is_owned(b)) {
        let mut functions: Vec<&Visited> =
            zone.iter().flat_map(|overlapping| overlapping.functions).copied().collect();
        let has_several_owners = functions.iter().any(|it| it.owner != functions[0].owner);
        let end = zone[zone.len() - 1].range.end;
        if is_owned(&zone[0]) && has_several_owners {
            add_runs(&mut runs, &std::mem::take(&mut common), common_floor, file_bounds);
            functions.sort_by_key(|function| function.owner);
            for own in functions.chunk_by(|a, b| a.owner == b.owner) {
                add_runs(&mut runs, own, reached, file_bounds);
            }
            common_floor = end;
        } else {
            common.append(&mut functions);
        }
        reached = end;
    }
    add_runs(&mut runs, &common, common_floor, file_bounds);
    runs
}

fn add_runs<'a>(
    runs: &mut Vec<Vec<Cluster<'a>>>,
    functions: &[&'a Visited],
    mut floor: u64,
    file_bounds: &[u64],
) {
    let mut run = Vec::new();
    for Overlapping { functions, range } in overlapping(functions) {
        let below = &file_bounds[..file_bounds.partition_point(|bound| *bound <= range.start)];
        if let Some(&bound) = below.last().filter(|bound| **bound >= floor) {
            floor = bound;
            runs.extend((!run.is_empty()).then(|| std::mem::take(&mut run)));
        }
        let end = range.end;
        run.push(Cluster::new(functions.to_vec(), range, floor));
        floor = end;
    }
    runs.push(run);
}

struct Overlapping<'list, 'a> {
    functions: &'list [&'a Visited],
    range: Range<u64>,
}

/// Cuts a list that is sorted by address wherever no function reaches across, or no file could.
fn overlapping<'list, 'a>(mut rest: &'list [&'a Visited]) -> Vec<Overlapping<'list, 'a>> {
    let mut found = Vec::new();
    while let Some(first) = rest.first() {
        let mut range = first.range.clone();
        let mut count = 1;
        while let Some(next) = rest.get(count)
            && next.range.start < range.end
            && next.range.end - range.start <= MOST_ANCHORED_SPAN
        {
            range.end = range.end.max(next.range.end);
            count += 1;
        }
        found.push(Overlapping { functions: &rest[..count], range });
        rest = &rest[count..];
    }
    found
}
