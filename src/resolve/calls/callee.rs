//! What lay at one address of one process: JIT code, or a part of a native binary.

use rustc_hash::FxHashMap;

use crate::model::{FunctionId, ImageId, MappedFileId, Moment, Time};
use crate::read::binaries::Binaries;
use crate::read::recording::{Backing, Mapping};
use crate::resolve::naming::{Attribution, Resolver};

/// Bounds the search for another mapping of a file. A program's own is among a process's first.
const MOST_MAPPINGS: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    Unknown,
    Jit {
        function: FunctionId,
        offset: u32,
    },
    /// `address` is the one that the binary was linked for.
    Native {
        file: MappedFileId,
        address: u64,
    },
}

pub struct Callees<'run> {
    pub resolver: &'run Resolver<'run>,
    binaries: &'run Binaries<'run>,
    /// The callee at each address that was asked for, and the moment from which it lies there to
    /// the end. Most calls go to a few hundred builtins.
    settled: FxHashMap<(ImageId, u64), (Callee, Moment)>,
}

impl<'run> Callees<'run> {
    pub fn new(resolver: &'run Resolver<'run>, binaries: &'run Binaries<'run>) -> Self {
        Self { resolver, binaries, settled: FxHashMap::default() }
    }

    /// The process that loaded a function, and when.
    pub fn load_of(&self, id: FunctionId) -> Option<(ImageId, Time)> {
        let Resolver { jit_code, processes, .. } = self.resolver;
        let function = &jit_code.functions[id];
        let matched = jit_code.matched_file_of(id);
        matched.locate(processes, matched.writer(function), function.time)
    }

    /// The callee at `moment`, and whether it is there from then to the end.
    pub fn from(&mut self, image: ImageId, address: u64, moment: Moment) -> (Callee, bool) {
        if let Some(&(callee, since)) = self.settled.get(&(image, address))
            && since <= moment
        {
            return (callee, true);
        }
        let callee = self.at(image, address, moment);
        let is_settled = self.is_loaded(callee, moment) && callee == self.at_end(image, address);
        // An unknown callee may be known in between.
        if is_settled && callee != Callee::Unknown {
            self.settled.insert((image, address), (callee, moment));
        }
        (callee, is_settled)
    }

    /// False for a function that is reported only after `moment`.
    pub fn is_loaded(&self, callee: Callee, moment: Moment) -> bool {
        let Callee::Jit { function, .. } = callee else { return true };
        self.resolver.jit_code.matched_file_of(function).is_fallback()
            || self.load_of(function).is_none_or(|(_, time)| time <= moment.time)
    }

    pub fn at_end(&self, image: ImageId, address: u64) -> Callee {
        self.at(image, address, Moment::end_of(Time(Time::END.0 - 1)))
    }

    pub fn at(&self, image: ImageId, address: u64, moment: Moment) -> Callee {
        if let Some(callee) = self.reported_at(image, address, moment) {
            return callee;
        }
        let Some(mapping) = self.resolver.processes.mapping_at(image, address, moment) else {
            return Callee::Unknown;
        };
        if !mapping.is_executable || !matches!(mapping.backing, Backing::File(_)) {
            return Callee::Unknown;
        }
        if let Some(callee) = self.reported_at_alias(image, mapping, address, moment) {
            return callee;
        }
        match self.binaries.place(mapping, address) {
            Some(place) => Callee::Native { file: place.file, address: place.linked_address },
            None => Callee::Unknown,
        }
    }

    /// `None` if no dump or map has anything to say of `address`.
    fn reported_at(&self, image: ImageId, address: u64, moment: Moment) -> Option<Callee> {
        if !self.resolver.may_be_jit_code(address) {
            return None;
        }
        let found = self.resolver.resolve(image, address, moment);
        match found.attribution {
            Attribution::Named(function, None) => {
                let start = self.resolver.jit_code.functions[function].start;
                let offset = address.wrapping_add(found.shift).wrapping_sub(start) as u32;
                Some(Callee::Jit { function, offset })
            }
            Attribution::NotJit => None,
            _ => Some(Callee::Unknown),
        }
    }

    /// Node 20 calls its builtins through a second mapping of its binary, and reports them only at
    /// the first (`CodeRange::RemapEmbeddedBuiltins`).
    fn reported_at_alias(
        &self,
        image: ImageId,
        mapping: &Mapping,
        address: u64,
        moment: Moment,
    ) -> Option<Callee> {
        let processes = self.resolver.processes;
        let offset = mapping.offset_of(address);
        let all = processes
            .ancestry(image)
            .flat_map(|image| image.memory.mappings().iter().take(MOST_MAPPINGS));
        let of_file = all.filter(|other| other.backing == mapping.backing && other.is_executable);
        for other in of_file {
            let alias = other.range.start.wrapping_add(offset.wrapping_sub(other.offset));
            if alias == address || !other.range.contains(&alias) {
                continue;
            }
            let is_still_mapped = processes
                .mapping_at(image, alias, moment)
                .is_some_and(|it| it.backing == mapping.backing && it.offset_of(alias) == offset);
            if is_still_mapped
                && let Some(callee @ Callee::Jit { .. }) = self.reported_at(image, alias, moment)
            {
                return Some(callee);
            }
        }
        None
    }
}
