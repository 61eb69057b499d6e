//! Finds the sampled functions that an unwinder meets at the same addresses.

use std::ops::Range;

use rangemap::RangeSet;

use crate::model::{FunctionId, ImageId, Moment};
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
    /// A hash of its addresses and CFI, if it has CFI.
    pub cfi: Option<u64>,
    /// The first sample that can show it.
    pub first_seen: Moment,
    /// How many processes show it.
    pub images: u64,
    /// The one process that has it, unless it was there at a fork.
    pub owner: Option<ImageId>,
}

/// Functions that do not overlap, by address.
pub type Layer<'a> = Vec<&'a Visited>;

/// Functions that overlap, directly or through others. Most are alone in theirs.
pub struct Cluster<'a> {
    pub range: Range<u64>,
    /// In the order in which samples first show them.
    pub layers: Vec<Layer<'a>>,
    /// How many of them perf may unwind.
    unwound: usize,
}

impl<'a> Cluster<'a> {
    fn new(mut functions: Vec<&'a Visited>, range: Range<u64>) -> Self {
        functions.sort_by_key(|function| (function.first_seen, function.id));
        let mut layers: Vec<Vec<&Visited>> = Vec::new();
        let mut taken = RangeSet::new();
        let mut load = Load::default();
        for function in functions {
            let overlaps = taken.overlaps(&function.range);
            taken.insert(function.range.clone());
            load = load.with(&[function]);
            match layers.last_mut() {
                Some(layer) if !overlaps && load.fits() && layer[0].group == function.group => {
                    layer.push(function);
                }
                _ => {
                    layers.push(vec![function]);
                    taken = RangeSet::new();
                    taken.insert(function.range.clone());
                    load = Load::default().with(&[function]);
                }
            }
        }
        for layer in &mut layers {
            layer.sort_by_key(|function| function.range.start);
        }
        let are_alike = layers.iter().flatten().all(|function| function.cfi == layers[0][0].cfi);
        let unwound = if are_alike { layers.len() } else { 1 };
        Self { range, layers, unwound }
    }

    pub fn functions(&self) -> impl Iterator<Item = &'a Visited> {
        self.layers.iter().flatten().copied()
    }

    /// Never empty.
    pub fn unwound_layers(&self) -> &[Layer<'a>] {
        &self.layers[..self.unwound]
    }

    /// Those that perf must not unwind. libunwind and libdw both remember CFI by address, and would
    /// use the first layer's.
    pub fn colliding_layers(&self) -> &[Layer<'a>] {
        &self.layers[self.unwound..]
    }

    pub fn is_packed(&self) -> bool {
        self.layers[0][0].is_packed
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
    let mut runs = Vec::new();
    let mut common = Vec::new();
    for zone in overlapping(&all).chunk_by(|a, b| a.is_owned() == b.is_owned()) {
        let mut functions: Vec<&Visited> =
            zone.iter().flat_map(|overlapping| overlapping.functions).copied().collect();
        let has_several_owners = functions.iter().any(|it| it.owner != functions[0].owner);
        if zone[0].is_owned() && has_several_owners {
            add_runs(&mut runs, &std::mem::take(&mut common), file_bounds);
            functions.sort_by_key(|function| function.owner);
            for own in functions.chunk_by(|a, b| a.owner == b.owner) {
                add_runs(&mut runs, own, file_bounds);
            }
        } else {
            common.append(&mut functions);
        }
    }
    add_runs(&mut runs, &common, file_bounds);
    runs
}

fn add_runs<'a>(runs: &mut Vec<Vec<Cluster<'a>>>, functions: &[&'a Visited], file_bounds: &[u64]) {
    let mut run: Vec<Cluster> = Vec::new();
    for Overlapping { functions, range } in overlapping(functions) {
        let below = &file_bounds[..file_bounds.partition_point(|bound| *bound <= range.start)];
        if let (Some(&bound), Some(previous)) = (below.last(), run.last())
            && bound >= previous.range.end
        {
            runs.push(std::mem::take(&mut run));
        }
        run.push(Cluster::new(functions.to_vec(), range));
    }
    runs.push(run);
}

struct Overlapping<'list, 'a> {
    functions: &'list [&'a Visited],
    range: Range<u64>,
}

impl Overlapping<'_, '_> {
    fn is_owned(&self) -> bool {
        self.functions.iter().all(|function| function.owner.is_some())
    }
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
