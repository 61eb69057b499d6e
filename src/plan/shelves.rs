//! Which functions may share a file.

use std::collections::HashMap;

use crate::code::Function;
use crate::host::folder_of;
use crate::options::Options;
use crate::sources::Sources;

/// Equal for functions that may share a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shelf(u32);

pub struct Shelves {
    by_source: Vec<u32>,
}

impl Shelves {
    pub fn new(sources: &Sources, options: &Options) -> Self {
        let mut known = HashMap::new();
        let by_source = sources.sources.iter().map(|source| {
            let file = &source.listing.file;
            let folder = options.elf_dir.is_none().then(|| folder_of(file.path()));
            let next = known.len() as u32;
            *known.entry((folder, source.pid, source.listing.target, file.access())).or_insert(next)
        });
        Self { by_source: by_source.collect() }
    }

    /// Functions without lines are kept apart because perf gives up on the lines of a whole file
    /// after 124 failed lookups in a row.
    pub fn of(&self, function: &Function) -> Shelf {
        let traits = u32::from(function.has_code) << 1 | u32::from(function.has_lines);
        Shelf(self.by_source[function.source as usize] << 2 | traits)
    }
}
