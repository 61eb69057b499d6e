//! Chooses the addresses that each anchored file covers.
//!
//! perf 7.3 has libdw keep a module, and a descriptor, for every file that it has unwound through
//! (`libdw__get_entries`). It takes an address's module for the right one if that starts where the
//! mapped file does, and modules that overlap in any other way lose stacks (`__report_module`). So:
//!
//! - Functions that overlap go in files that all end at one address.
//! - Files that also start at one address share a module, and with it the first one's rules.
//! - A file that starts a byte higher takes over from those before it, for good.

use std::cmp::Reverse;
use std::ops::Range;

use super::clusters::{Cluster, Load, Visited};
use crate::write::elf::MOST_ANCHORED_SPAN;

/// Of the usual 1,024 descriptors, perf's own cache of open files may take half
/// (`may_cache_fd`), and libdw needs more for the native libraries.
const MOST_MODULES: u64 = 384;
/// Bounds how often the rules of a function are copied.
const MOST_LAYERS_WITH_NEIGHBOURS: usize = 16;

pub struct AnchoredFile<'a> {
    pub extent: Range<u64>,
    /// By address.
    pub members: Vec<&'a Visited>,
    /// Functions of other files with the same extent, which libdw may unwind by this one.
    pub neighbours: Vec<&'a Visited>,
}

#[derive(Default)]
pub struct Arrangement<'a> {
    pub files: Vec<AnchoredFile<'a>>,
    /// At most this many samples pass through a function that gets another's rules.
    pub samples_in_doubt: u64,
}

pub fn arrange<'a>(runs: &[Vec<Cluster<'a>>]) -> Arrangement<'a> {
    let is_packed = |cluster: &Cluster| cluster.layers[0][0].is_packed;
    let unpacked = runs.iter().flatten().filter(|cluster| !is_packed(cluster));
    let unpacked_modules: u64 = unpacked.map(modules_when_alone).sum();
    let must_pack = unpacked_modules > MOST_MODULES;
    let mut is_alone: Vec<bool> =
        runs.iter().flatten().map(|cluster| !must_pack && !is_packed(cluster)).collect();

    let mut modules_left = if must_pack { MOST_MODULES } else { MOST_MODULES - unpacked_modules };
    let mut contested: Vec<_> = (runs.iter().flatten().zip(&mut is_alone))
        .filter(|(cluster, is_alone)| !**is_alone && cluster.is_contested())
        .collect();
    contested.sort_by_cached_key(|(cluster, _)| Reverse(samples(&cluster.layers[1..])));
    for (cluster, is_alone) in contested {
        // It also cuts a pack in two.
        if let Some(left) = modules_left.checked_sub(modules_when_alone(cluster) + images(cluster))
        {
            modules_left = left;
            *is_alone = true;
        }
    }

    let mut arrangement = Arrangement::default();
    let mut is_alone = is_alone.into_iter();
    for run in runs {
        let mut pack = Pack::default();
        for (cluster, is_alone) in run.iter().zip(&mut is_alone) {
            if is_alone || !pack.has_room(cluster) {
                arrangement.add_pack(&std::mem::take(&mut pack).clusters);
            }
            if is_alone { arrangement.add_alone(cluster) } else { pack.add(cluster) }
        }
        arrangement.add_pack(&pack.clusters);
    }
    arrangement
}

impl<'a> Arrangement<'a> {
    fn add_alone(&mut self, cluster: &Cluster<'a>) {
        let starts = starts(cluster);
        let is_contested = cluster.is_contested();
        for (depth, (layer, &start)) in cluster.layers.iter().zip(&starts).enumerate() {
            if is_contested && depth > 0 && starts[depth - 1] == start {
                self.samples_in_doubt += samples(&cluster.layers[depth..=depth]);
            }
            let extent = start..cluster.range.end;
            self.files.push(AnchoredFile {
                extent,
                members: layer.clone(),
                neighbours: Vec::new(),
            });
        }
    }

    fn add_pack(&mut self, clusters: &[&Cluster<'a>]) {
        let (Some(first), Some(last)) = (clusters.first(), clusters.last()) else { return };
        let mut layers: Vec<Vec<&Visited>> = Vec::new();
        for cluster in clusters {
            layers.resize(layers.len().max(cluster.layers.len()), Vec::new());
            for (all, own) in layers.iter_mut().zip(&cluster.layers) {
                all.extend(own);
            }
            if cluster.is_contested() {
                self.samples_in_doubt += samples(&cluster.layers[1..]);
            }
        }
        for (depth, members) in layers.into_iter().enumerate() {
            let neighbours = if depth < MOST_LAYERS_WITH_NEIGHBOURS {
                let absent = clusters.iter().filter(|cluster| cluster.layers.len() <= depth);
                let latest = absent.flat_map(|cluster| &cluster.layers[cluster.layers.len() - 1]);
                latest.copied().filter(|function| function.rules.is_some()).collect()
            } else {
                Vec::new()
            };
            let extent = first.range.start..last.range.end;
            self.files.push(AnchoredFile { extent, members, neighbours });
        }
    }
}

/// Neighbouring clusters that share an extent, with one file for each depth.
#[derive(Default)]
struct Pack<'run, 'a> {
    clusters: Vec<&'run Cluster<'a>>,
    loads: Vec<Load>,
}

impl<'run, 'a> Pack<'run, 'a> {
    fn has_room(&self, cluster: &Cluster) -> bool {
        let mut layers = self.loads.iter().zip(&cluster.layers);
        self.clusters.last().is_some_and(|last| {
            cluster.group().is_some_and(|group| last.group() == Some(group))
                && last.range.end <= cluster.range.start
                && cluster.range.end - self.clusters[0].range.start <= MOST_ANCHORED_SPAN
                && layers.all(|(load, layer)| load.with(layer).fits())
        })
    }

    fn add(&mut self, cluster: &'run Cluster<'a>) {
        self.clusters.push(cluster);
        self.loads.resize(self.loads.len().max(cluster.layers.len()), Load::default());
        for (load, layer) in self.loads.iter_mut().zip(&cluster.layers) {
            *load = load.with(layer);
        }
    }
}

/// Where the file of each layer starts if the cluster has an extent of its own.
///
/// A layer can take over only once no sample shows an earlier one any more, and each that does
/// needs a free byte below the cluster.
fn starts(cluster: &Cluster) -> Vec<u64> {
    let Range { start, end } = cluster.range;
    let lowest = cluster.floor.max(end.saturating_sub(MOST_ANCHORED_SPAN));
    let most_steps = if cluster.is_contested() { start.saturating_sub(lowest) } else { 0 };
    let mut steps = 0;
    let mut last_seen = None;
    let mut steps_before = Vec::new();
    for layer in &cluster.layers {
        let first_seen = layer.iter().map(|function| function.first_seen).min();
        if steps < most_steps && last_seen.is_some() && last_seen < first_seen {
            steps += 1;
        }
        steps_before.push(steps);
        last_seen = last_seen.max(layer.iter().map(|function| function.last_seen).max());
    }
    steps_before.into_iter().map(|before| start - steps + before).collect()
}

fn modules_when_alone(cluster: &Cluster) -> u64 {
    let starts = starts(cluster);
    images(cluster) * (starts[starts.len() - 1] - starts[0] + 1)
}

/// Each process opens the files for itself.
fn images(cluster: &Cluster) -> u64 {
    cluster.functions().map(|function| function.images).max().unwrap_or(1)
}

fn samples(layers: &[Vec<&Visited>]) -> u64 {
    layers.iter().flatten().map(|function| function.samples).sum()
}
