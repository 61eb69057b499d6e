//! Replaces copies of the stack by call chains: all of them for `record`, and otherwise those that
//! perf would unwind wrongly.

use rustc_hash::FxHashSet;

use super::recording::Rewriter;
use crate::api::{Code, Warning};
use crate::format::perf_data::{DEFAULT_MAX_STACK, Sample, SampleEdit};
use crate::model::FunctionId;
use crate::read::recording::{Recording, SampleContext};
use crate::resolve::naming::{CachedResolver, Resolver};
use crate::resolve::stacks::{End, Stacks, Unwinder, join_chain};
use crate::util::counted;

pub struct AllStacks<'run>(pub Unwinder<'run>);

impl Rewriter for AllStacks<'_> {
    fn drops_stack_copies(&self) -> bool {
        true
    }

    fn rewrite(&mut self, sample: &Sample, seen: SampleContext, edit: &mut SampleEdit) {
        self.0.call_chain(sample, seen, &mut edit.chain);
    }
}

/// For the stacks that pass through a function whose address had other CFI before.
pub struct CollidingStacks<'run> {
    colliding: Colliding<'run>,
    unwinder: Option<Unwinder<'run>>,
    /// The samples that lose callers which perf might have found.
    shortened: u64,
}

struct Colliding<'run> {
    functions: &'run FxHashSet<FunctionId>,
    cache: CachedResolver<'run, bool>,
}

impl<'run> CollidingStacks<'run> {
    pub fn new(
        recording: &Recording,
        resolver: &'run Resolver,
        stacks: Option<&'run Stacks>,
        functions: &'run FxHashSet<FunctionId>,
    ) -> Self {
        let colliding = Colliding { functions, cache: CachedResolver::new(resolver, recording) };
        Self { colliding, unwinder: stacks.map(Stacks::unwinder), shortened: 0 }
    }

    pub fn warning(&self) -> Option<Warning> {
        if self.shortened == 0 {
            return None;
        }
        let cause = format!(
            "callers are left out of {}, as perf unwinds reused addresses wrongly and jitinject lacks the binaries or the architecture",
            counted(self.shortened, "sample")
        );
        let advice = "inject on the machine that recorded, or record with frame pointers";
        Some(Warning::new(Code::UNWIND_REUSED, &cause, advice))
    }
}

impl Rewriter for CollidingStacks<'_> {
    fn drops_stack_copies(&self) -> bool {
        false
    }

    fn rewrite(&mut self, sample: &Sample, seen: SampleContext, edit: &mut SampleEdit) {
        if sample.user_stack().is_none() {
            return;
        }
        let colliding = &mut self.colliding;
        match self.unwinder.as_mut().and_then(|unwinder| unwinder.unwind(sample, seen)) {
            Some(stack) => {
                // Where this unwinder gives up, perf's may go on.
                let may_go_on = matches!(stack.end, End::Lost | End::NoBinary(_));
                let collides = stack.frames.iter().any(|&address| colliding.holds(address, seen))
                    || may_go_on && colliding.may_be_met(sample, seen);
                if !collides {
                    return;
                }
                self.shortened += u64::from(matches!(stack.end, End::NoBinary(_)));
                join_chain(sample, stack.frames, &mut edit.chain);
            }
            None => {
                if !colliding.may_be_met(sample, seen) {
                    return;
                }
                self.shortened += 1;
                join_chain(sample, seen.user_ip.as_slice(), &mut edit.chain);
            }
        }
        edit.stack_len = Some(0);
    }
}

impl Colliding<'_> {
    fn holds(&mut self, address: u64, seen: SampleContext) -> bool {
        let (holds, _) = self.cache.get(seen.image, address, seen.moment, |found| {
            found.attribution.function().is_some_and(|id| self.functions.contains(&id))
        });
        holds
    }

    /// Whether any register or word of the stack points into one of the functions.
    fn may_be_met(&mut self, sample: &Sample, seen: SampleContext) -> bool {
        let mut is_met = false;
        sample.each_address_beyond_chain(|address, _| is_met |= self.holds(address, seen));
        is_met
    }
}

/// Tells of the `deep` samples whose chains perf would cut, if they are over 5% of all.
pub fn warn_of_deep_chains(deep: u64, all: u64, most_frames: usize) -> Option<Warning> {
    if deep <= all / 20 {
        return None;
    }
    let cause = format!(
        "the call chains of {} have more than the {DEFAULT_MAX_STACK} frames that perf reads by default",
        counted(deep, "sample")
    );
    let advice = format!("give perf report and perf script --max-stack {most_frames}");
    Some(Warning::new(Code::CHAINS_DEEP, &cause, &advice))
}
