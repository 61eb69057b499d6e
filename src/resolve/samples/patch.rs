//! Mappings that are written where they are needed, rather than when code was loaded.

use std::ops::Range;

use crate::model::{FunctionId, LifeId, MappedFileId, Moment, Pid};
use crate::read::recording::MovedText;

pub struct Patch {
    /// The first record that needs it.
    pub before: Moment,
    pub life: LifeId,
    /// A thread that is alive then.
    pub tid: Pid,
    pub range: Range<u64>,
    pub filling: Filling,
}

impl Patch {
    pub(super) fn restoring(text: &MovedText) -> Self {
        let MovedText { life, pid, moment, file, offset, .. } = *text;
        let before = Moment { sequence: moment.sequence + 1, ..moment };
        Self {
            before,
            life,
            tid: pid,
            range: text.range.clone(),
            filling: Filling::Text { file, offset },
        }
    }
}

#[derive(Clone, Copy)]
pub enum Filling {
    /// Part or all of a function. Adding `shift`, with wrapping, turns an address into the
    /// function's own. The two differ where processes map shared memory at different places.
    Code {
        function: FunctionId,
        shift: u64,
    },
    /// Part of a binary that its process copied into anonymous memory.
    Text {
        file: MappedFileId,
        offset: u64,
    },
    Blank,
}

impl Filling {
    pub fn of(function: Option<FunctionId>) -> Self {
        function.map_or(Self::Blank, |function| Self::Code { function, shift: 0 })
    }

    pub fn function(self) -> Option<FunctionId> {
        if let Self::Code { function, .. } = self { Some(function) } else { None }
    }
}
