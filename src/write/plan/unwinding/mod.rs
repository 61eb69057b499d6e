//! The files that perf's DWARF unwinders meet: those of the functions that some stack can show.

mod clusters;
mod extents;
mod second_mappings;

use rustc_hash::FxHashMap;

use self::clusters::{Cluster, Visited};
use self::extents::AnchoredFile;
pub use self::second_mappings::Cover;
use super::choice::{Choice, Storage};
use super::{Group, Plan, Request};
use crate::model::{FunctionId, ImageId, JitFileId};
use crate::read::recording::{Backing, Processes};
use crate::resolve::samples::Visit;
use crate::write::elf::{Cfi, Extent, Kind};

/// Adds the files that are needed besides each function's own, and has the functions mapped from them.
pub fn add(plan: &mut Plan, request: &Request, choice: &Choice) {
    let processes = request.processes;
    let last_inherited = last_inherited(request);
    let mut is_native = FxHashMap::default();
    let mut fork_trees: FxHashMap<ImageId, Vec<Visited>> = FxHashMap::default();
    for visits in request.usage.visits.chunk_by(|a, b| a.function == b.function) {
        let Visit { function: id, image, first, .. } = visits[0];
        let start = request.jit_code.functions[id].start;
        // A module inside a binary's makes libdw drop the binary's (`reify_segments`), and no later
        // stack gets through it. perf can name such code by the binary's own symbols.
        if let Some(Backing::File(file)) =
            processes.mapping_at(image, start, first).map(|it| it.backing)
            && *is_native.entry(file).or_insert_with(|| request.binaries.is_native(file))
        {
            plan.slots[id] = None;
            plan.left_to_binaries += 1;
        } else if choice.is_anchored[id] {
            let is_inherited = last_inherited.get(&request.jit_code.jit_file_id(id)) >= Some(&id);
            let function =
                Visited { owner: (!is_inherited).then_some(image), ..visited(request, visits) };
            fork_trees.entry(processes.images[image].fork_tree).or_default().push(function);
        }
    }

    let bounds = file_bounds(processes, &fork_trees);
    let mut fork_trees: Vec<_> = fork_trees.into_iter().collect();
    fork_trees.sort_unstable_by_key(|(fork_tree, _)| *fork_tree);
    for (_, functions) in &mut fork_trees {
        functions.sort_unstable_by_key(|function| (function.range.start, function.id));
    }
    let runs = fork_trees.iter().flat_map(|(id, functions)| clusters::runs(functions, &bounds[id]));
    let runs: Vec<_> = runs.collect();
    let colliding = runs.iter().flatten().flat_map(Cluster::colliding_layers);
    plan.colliding = colliding.flatten().map(|function| function.id).collect();
    for file in extents::arrange(&runs) {
        add_file(plan, choice, file);
    }
    second_mappings::add(plan, request);
    plan.covers.sort_by_key(|cover| cover.after.sequence);
}

fn visited(request: &Request, visits: &[Visit]) -> Visited {
    let id = visits[0].function;
    let function = &request.jit_code.functions[id];
    Visited {
        id,
        range: function.range(),
        // Each member has a section and rows of its own, and a cut would cost a descriptor.
        group: Group { has_code: false, has_lines: false, ..request.group(id) },
        weight: request.weight(id),
        is_packed: request.is_packed(id),
        cfi: Cfi::hash_of(&request.symbols.file(id).unwind_entries(function), function.start),
        first_seen: visits.iter().map(|visit| visit.first).fold(visits[0].first, Ord::min),
        images: visits.len() as u64,
        owner: None,
    }
}

/// The last function of each JIT file that more than one process shows. Counting those before it as
/// inherited too keeps a parent's code together.
fn last_inherited(request: &Request) -> FxHashMap<JitFileId, FunctionId> {
    let shared =
        request.usage.visits.windows(2).filter(|pair| pair[0].function == pair[1].function);
    shared.map(|pair| (request.jit_code.jit_file_id(pair[0].function), pair[0].function)).collect()
}

fn add_file(plan: &mut Plan, choice: &Choice, file: AnchoredFile) {
    let AnchoredFile { extent, members, neighbours } = file;
    if let [only] = members[..]
        && choice.storages[only.id] == Some(Storage::Single)
        && only.range == extent
        && neighbours.is_empty()
    {
        return;
    }
    let neighbours = neighbours.iter().map(|function| function.id).collect();
    plan.start_file(Kind::AnchoredPack(Box::new(Extent { range: extent.clone(), neighbours })));
    for member in members {
        plan.add_member(member.id, member.range.start - extent.start, member.weight);
    }
}

/// The sorted ends of the file mappings of every process in each of `fork_trees`.
fn file_bounds(
    processes: &Processes,
    fork_trees: &FxHashMap<ImageId, Vec<Visited>>,
) -> FxHashMap<ImageId, Vec<u64>> {
    let mut bounds: FxHashMap<_, _> =
        fork_trees.keys().map(|fork_tree| (*fork_tree, Vec::new())).collect();
    for image in &processes.images {
        if let Some(bounds) = bounds.get_mut(&image.fork_tree) {
            bounds.extend_from_slice(image.memory.file_bounds());
        }
    }
    bounds.values_mut().for_each(|bounds| bounds.sort_unstable());
    bounds
}
