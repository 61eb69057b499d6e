//! Finds the addresses at which perf, given the loads alone, would show something else than the
//! resolver does.

use super::fixups::{Contents, Fixup, Fixups};
use super::forks::ForkUnmaps;
use crate::model::{ImageId, LoadId, Moment};
use crate::read::recording::{Backing, Recording, SampleContext};
use crate::resolve::naming::{Attribution, Resolution, Resolver, Rule};
use crate::resolve::samples::Observer;
use crate::util::{Probe, intersection, limits};

pub struct PerfMemory<'run> {
    pub(super) recording: &'run Recording<'run>,
    pub(super) resolver: &'run Resolver<'run>,
    pub(super) unmaps: ForkUnmaps,
}

impl Observer for PerfMemory<'_> {
    type Notes = Fixups;

    fn observe(&self, fixups: &mut Fixups, seen: SampleContext, found: &mut Resolution) {
        let SampleContext { image, tid, moment, .. } = seen;
        let is_unmapped = self.unmaps.hides(self.resolver.processes, image, moment, found);
        if is_unmapped || self.needs_fixup(image, found) {
            let contents = Contents::of(found.attribution.function(), found.shift);
            let range = found.valid_range.clone();
            let fixup = Fixup { before: moment, image, tid, range, contents };
            fixups.add(found.valid_interval.start, fixup);
            // An earlier sample, later in the file, must still move the fix-up forward.
            found.valid_interval.start = moment;
        }
    }
}

impl<'run> PerfMemory<'run> {
    pub fn new(recording: &'run Recording, resolver: &'run Resolver) -> Self {
        Self { recording, resolver, unmaps: ForkUnmaps::new(recording, resolver) }
    }

    fn needs_fixup(&self, image: ImageId, found: &mut Resolution) -> bool {
        // Left alone, perf would show the last load, or look in `/tmp/perf-PID.map` itself.
        if matches!(found.attribution, Attribution::Ambiguous(..)) {
            return true;
        }
        let is_named = found.attribution.function().is_some();
        match found.rule {
            // No load of the process tells perf what another has put there.
            Rule::SharedMemory => true,
            Rule::LastLoad(load) => is_named && self.has_forgotten(image, load, found),
            Rule::EarlierInjection => false,
            Rule::Inherited | Rule::LaterLoad | Rule::Untimed => is_named,
            Rule::None => self.may_keep_stale_name(image, found),
        }
    }

    fn has_forgotten(&self, image: ImageId, load: LoadId, found: &Resolution) -> bool {
        let load = &self.resolver.loads[load];
        // The kernel reports a whole area again whenever it grows or changes protection.
        let is_covered = found.mapping.is_some_and(|mapping| mapping.moment > load.moment());
        // Once the main thread has exited, a mapping reaches the others only under their own ids.
        let exited = self.resolver.processes.images[image].exited;
        let is_orphaned = exited.is_some_and(|exited| exited < load.time);
        is_covered || is_orphaned || self.resolver.was_freed(load)
    }

    /// perf keeps a process's mappings through exec, and `thread__fork` copies even those of code
    /// that the parent reported only later.
    fn may_keep_stale_name(&self, image: ImageId, found: &mut Resolution) -> bool {
        let images = &self.resolver.processes.images;
        if let Some(mapping) = found.mapping
            && (Some(mapping.moment) >= images[image].born
                || matches!(mapping.backing, Backing::File(_)))
        {
            return false;
        }
        let probe = Probe::at(found.address);
        let mut earlier = std::iter::successors(Some(image), |&id| images[id].predecessor())
            .skip(1)
            .take(limits::ANCESTORS);
        let had_code = earlier.any(|id| self.resolver.may_have_had_code(id, &probe));
        found.valid_range = intersection(&found.valid_range, &probe.valid_range());
        had_code
    }

    /// Aux trace can show any address, so each name is put back right after the mapping that hid it.
    /// Returns whether that stayed within bounds.
    pub(super) fn restore_everything(&self, fixups: &mut Fixups) -> bool {
        let mut budget = 1_000_000 + 4 * self.resolver.jit_code.functions.len();
        for (id, image) in self.resolver.processes.images.iter_enumerated() {
            for mapping in image.memory.mappings().iter().filter(|mapping| mapping.is_jit_memory())
            {
                let moment = Moment { sequence: mapping.moment.sequence + 1, ..mapping.moment };
                let context = SampleContext { image: id, tid: image.pid, moment, user_ip: None };
                let mut address = mapping.range.start;
                while address < mapping.range.end {
                    let Some(left) = budget.checked_sub(1) else { return false };
                    budget = left;
                    let mut found = self.resolver.resolve(id, address, moment);
                    self.observe(fixups, context, &mut found);
                    address = found.valid_range.end;
                }
            }
        }
        true
    }
}
