//! Settles which side of its code a dump's loads are padded on.
//!
//! A load with zeros on both sides goes with the majority of its dump's. In a tie, x86 code has its
//! padding before it, and other code after.

use object::elf;

use super::{Fault, Faults};
use crate::format::jitdump::{Load, Padding};
use crate::model::Target;

#[derive(Default)]
pub struct Paddings {
    before_code: u64,
    after_code: u64,
    /// The offsets of the loads that could have it on either side.
    undecided: Vec<u64>,
}

impl Paddings {
    pub fn add(&mut self, load: &Load, offset: u64, faults: &mut Faults) {
        match (load.padding(), load.padded_side()) {
            (None, _) => faults.add(Fault::NoCode, offset),
            (Some(0), _) => {}
            (_, Some(Padding::BeforeCode)) => self.before_code += 1,
            (_, Some(Padding::AfterCode)) => {
                self.after_code += 1;
                faults.add(Fault::PaddedLoad, offset);
            }
            (_, None) => self.undecided.push(offset),
        }
    }

    /// The side for the undecided loads. Where the others do not tell: x86 code often ends in a
    /// zero byte and never starts with one, while other machines' code can do either.
    pub fn usual_side(self, target: Target, faults: &mut Faults) -> Padding {
        let is_x86 = [elf::EM_X86_64.0, elf::EM_386.0].contains(&target.machine);
        if self.before_code + u64::from(is_x86) > self.after_code {
            return Padding::BeforeCode;
        }
        self.undecided.into_iter().for_each(|offset| faults.add(Fault::PaddedLoad, offset));
        Padding::AfterCode
    }
}
