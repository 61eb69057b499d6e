//! Chooses the addresses that each anchored file covers.
//!
//! perf 7.3 has libdw keep a module, and a descriptor, for every file that it has unwound through
//! (`libdw__get_entries`). It takes an address's module for the right one if that starts where the
//! mapped file does, and modules that overlap in any other way lose stacks (`__report_module`). So
//! functions that overlap go in files with one extent. Those share a module, and with it the CFI of
//! the file that was met first.

use std::ops::Range;

use super::clusters::{Cluster, Layer, Load, Visited};
use crate::write::elf::MOST_ANCHORED_SPAN;

/// Of the usual 1,024 descriptors, perf's own cache of open files may take half
/// (`may_cache_fd`), and libdw needs more for the native libraries.
const MOST_MODULES: u64 = 384;
/// Bounds how often the CFI of a function is copied.
const MOST_LAYERS_WITH_NEIGHBOURS: usize = 16;

pub struct AnchoredFile<'a> {
    pub extent: Range<u64>,
    /// By address.
    pub members: Vec<&'a Visited>,
    /// Functions of other files with the same extent, which libdw may unwind by this one.
    pub neighbours: Vec<&'a Visited>,
}

pub fn arrange<'a>(runs: &[Vec<Cluster<'a>>]) -> Vec<AnchoredFile<'a>> {
    let unpacked = runs.iter().flatten().filter(|cluster| !cluster.is_packed());
    let must_pack = unpacked.map(modules_when_alone).sum::<u64>() > MOST_MODULES;
    let mut files = Vec::new();
    for run in runs {
        let mut pack = Pack::default();
        for cluster in run {
            let is_alone = !must_pack && !cluster.is_packed();
            if is_alone || !pack.has_room(cluster) {
                add_files(&mut files, &std::mem::take(&mut pack).clusters);
            }
            if is_alone { add_files(&mut files, &[cluster]) } else { pack.add(cluster) }
        }
        add_files(&mut files, &pack.clusters);
    }
    files
}

/// Adds a file for each depth of reuse, all with the extent of `clusters`. The layers that perf
/// never unwinds have files apart, so that their CFI cannot become the module's.
fn add_files<'a>(files: &mut Vec<AnchoredFile<'a>>, clusters: &[&Cluster<'a>]) {
    let (Some(first), Some(last)) = (clusters.first(), clusters.last()) else { return };
    let extent = first.range.start..last.range.end;
    let unwound = clusters.iter().map(|cluster| cluster.unwound_layers());
    for (depth, members) in by_depth(unwound.clone()).into_iter().enumerate() {
        let mut neighbours = Vec::new();
        if depth < MOST_LAYERS_WITH_NEIGHBOURS {
            let absent = unwound.clone().filter(|layers| layers.len() <= depth);
            neighbours.extend(absent.flat_map(|layers| &layers[0]).filter(|it| it.cfi.is_some()));
        }
        files.push(AnchoredFile { extent: extent.clone(), members, neighbours });
    }
    for members in by_depth(clusters.iter().map(|cluster| cluster.colliding_layers())) {
        files.push(AnchoredFile { extent: extent.clone(), members, neighbours: Vec::new() });
    }
}

/// Joins the first layers of all clusters, then the second, and so on.
fn by_depth<'list, 'a: 'list>(
    clusters: impl Iterator<Item = &'list [Layer<'a>]>,
) -> Vec<Layer<'a>> {
    let mut joined: Vec<Layer> = Vec::new();
    for layers in clusters {
        joined.resize(joined.len().max(layers.len()), Vec::new());
        for (all, own) in joined.iter_mut().zip(layers) {
            all.extend(own);
        }
    }
    joined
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

/// Each process opens the files for itself.
fn modules_when_alone(cluster: &Cluster) -> u64 {
    cluster.functions().map(|function| function.images).max().unwrap_or(1)
}
