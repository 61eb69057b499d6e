//! Covers the second mapping of code that lies in a native binary.
//!
//! V8 maps its builtins again beside its compiled code (`CodeRange::RemapEmbeddedBuiltins`), and
//! its dump lists them only at their first place. At a frame there, perf's `__report_module`
//! reports the binary a second time, which ends that stack, and under 7.3 every later one.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::model::{ElfId, FunctionId, ImageId, Moment};
use crate::read::recording::{Backing, Mapping};
use crate::resolve::ownership::MatchedFile;
use crate::write::elf::{Extent, Kind, MOST_ANCHORED_MEMBERS, MOST_ANCHORED_SPAN};
use crate::write::plan::{Plan, Request};

/// A whole anchored file, to be mapped right after the record that it covers.
pub struct Cover {
    pub after: Moment,
    pub image: ImageId,
    pub file: ElfId,
}

/// A mapping of part of what an earlier one of the same binary holds.
struct SecondMapping<'run> {
    mapping: &'run Mapping,
    /// Where the earlier one has the same bytes.
    original: Range<u64>,
}

pub fn add(plan: &mut Plan, request: &Request) {
    let functions = &request.jit_code.functions;
    let mut budget = request.copy_budget();
    for dump in request.jit_code.matched_files.iter().filter(|matched| !matched.is_fallback()) {
        let mut by_address = None;
        for second in second_mappings(request, dump.image) {
            let by_address = by_address.get_or_insert_with(|| loads_by_address(request, dump));
            let Range { start, end } = second.original;
            let from_start =
                &by_address[by_address.partition_point(|&id| functions[id].start < start)..];
            let inside =
                &from_start[..from_start.partition_point(|&id| functions[id].range().end <= end)];
            if inside.is_empty() || inside.len() > MOST_ANCHORED_MEMBERS {
                continue;
            }
            let size = inside.iter().map(|&id| request.copy_size(id)).sum();
            let Some(left) = budget.checked_sub(size) else { return };
            budget = left;
            let file = add_file(plan, request, inside, &second);
            plan.covers.push(Cover { after: second.mapping.moment, image: dump.image, file });
        }
    }
}

fn second_mappings<'run>(request: &Request<'run>, image: ImageId) -> Vec<SecondMapping<'run>> {
    let length = |mapping: &Mapping| mapping.range.end - mapping.range.start;
    let mut longest: FxHashMap<_, &Mapping> = FxHashMap::default();
    let mut found = Vec::new();
    for mapping in request.processes.images[image].memory.mappings() {
        let Backing::File(file) = mapping.backing else { continue };
        if !mapping.is_executable {
            continue;
        }
        let first = longest.entry(file).or_insert(mapping);
        if length(mapping) >= length(first) {
            *first = mapping;
        } else if let Some(skipped) = mapping.offset.checked_sub(first.offset)
            && skipped <= length(first) - length(mapping)
            && first.range.start + skipped != mapping.range.start
            && length(mapping) <= MOST_ANCHORED_SPAN
            && request.binaries.is_native(file)
        {
            let start = first.range.start + skipped;
            found.push(SecondMapping { mapping, original: start..start + length(mapping) });
        }
    }
    found
}

/// The loads of `dump`, without any that starts inside another.
fn loads_by_address(request: &Request, dump: &MatchedFile) -> Vec<FunctionId> {
    let jit_code = request.jit_code;
    let is_wanted = |id: &FunctionId| jit_code.is_used[*id] && jit_code.functions[*id].is_load();
    let mut loads: Vec<_> = dump.function_ids().filter(is_wanted).collect();
    loads.sort_by_key(|&id| jit_code.functions[id].start);
    loads.dedup_by(|next, kept| {
        jit_code.functions[*next].start < jit_code.functions[*kept].range().end
    });
    loads
}

fn add_file(
    plan: &mut Plan,
    request: &Request,
    members: &[FunctionId],
    second: &SecondMapping,
) -> ElfId {
    let range = second.mapping.range.clone();
    plan.start_file(Kind::AnchoredPack(Box::new(Extent { range, neighbours: Vec::new() })));
    for &id in members {
        let offset = request.jit_code.functions[id].start - second.original.start;
        plan.add_copy(id, offset, request.weight(id));
    }
    plan.files.last_idx()
}
