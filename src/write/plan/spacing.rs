//! Shifts the members of a plain pack by a few bytes, so that their branches can all be named.
//!
//! In a pack, a call's target can fall inside another member. It then keeps its name only if no
//! branch to another place has the same address in the file (see `elf::labels`).

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Request;
use crate::format::instructions::InstructionSet;
use crate::model::FunctionId;

/// Instructions stay aligned on every machine.
const STEP: u64 = 4;
const MOST_STEPS: u64 = 128;

/// What is known of one pack so far.
pub struct Spacing<'run> {
    request: &'run Request<'run>,
    /// Members end before this offset, or near it.
    end: u64,
    /// The run-time address that each target in the file stands for.
    targets: BTreeMap<u64, u64>,
    /// The members that can be annotated, by offset.
    sampled: Vec<(u64, FunctionId)>,
    /// Where a member jumps to in itself. It is decoded only if a target falls inside it.
    own_targets: FxHashMap<FunctionId, Vec<i64>>,
}

impl<'run> Spacing<'run> {
    pub fn new(request: &'run Request<'run>, end: u64) -> Self {
        Self {
            request,
            end,
            targets: BTreeMap::new(),
            sampled: Vec::new(),
            own_targets: FxHashMap::default(),
        }
    }

    /// Starts the next pack.
    pub fn clear(&mut self) {
        *self = Self::new(self.request, self.end);
    }

    /// Chooses the offset of the next member, at `lowest` or a little above.
    pub fn place(&mut self, id: FunctionId, lowest: u64) -> u64 {
        let Some(distances) = self.request.calls.distances(id) else { return lowest };
        let within_reach = -(lowest as i64)..self.end as i64 - lowest as i64;
        let distances: Vec<_> = distances.filter(|it| within_reach.contains(it)).collect();
        let mut candidates = (0..MOST_STEPS).map(|step| lowest + step * STEP);
        let offset = candidates.find(|&it| self.fits(id, it, &distances)).unwrap_or(lowest);
        let start = self.request.jit_code.functions[id].start;
        for distance in distances {
            self.targets
                .insert(offset.wrapping_add_signed(distance), start.wrapping_add_signed(distance));
        }
        self.sampled.push((offset, id));
        offset
    }

    fn fits(&mut self, id: FunctionId, offset: u64, distances: &[i64]) -> bool {
        let function = &self.request.jit_code.functions[id];
        for &distance in distances {
            let target = offset.wrapping_add_signed(distance);
            let address = function.start.wrapping_add_signed(distance);
            if self.meaning_of(target).is_some_and(|other| other != address) {
                return false;
            }
        }
        let mut inside = self.targets.range(offset..offset + u64::from(function.size));
        inside.all(|(&target, &address)| {
            let distance = target - offset;
            address == function.start + distance
                || !jumps_to(self.request, &mut self.own_targets, id, distance)
        })
    }

    /// The run-time address that the branches of earlier members mean by `target`, if any has it.
    fn meaning_of(&mut self, target: u64) -> Option<u64> {
        if let Some(&address) = self.targets.get(&target) {
            return Some(address);
        }
        let below = self.sampled.partition_point(|&(offset, _)| offset <= target);
        let &(offset, id) = self.sampled[..below].last()?;
        let function = &self.request.jit_code.functions[id];
        let distance = target - offset;
        let is_own = distance < function.size.into()
            && jumps_to(self.request, &mut self.own_targets, id, distance);
        is_own.then(|| function.start + distance)
    }
}

/// Whether a function jumps to the byte at `distance` in itself.
fn jumps_to(
    request: &Request,
    known: &mut FxHashMap<FunctionId, Vec<i64>>,
    id: FunctionId,
    distance: u64,
) -> bool {
    let targets = known.entry(id).or_insert_with(|| {
        let file = request.symbols.file(id);
        let instructions = InstructionSet::of(file.target.machine, file.target.is_64);
        let code = file.code(&request.jit_code.functions[id]);
        instructions.zip(code).map_or(Vec::new(), |(set, code)| set.targets(code, |it| it > 0))
    });
    targets.binary_search(&(distance as i64)).is_ok()
}
