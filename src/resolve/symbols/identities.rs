//! Finds the source function of each load.

use rayon::prelude::*;

use super::positions::SourceFunction;
use super::stable_names::{Compilation, StableNames};
use super::{Symbols, file_names};
use crate::model::FunctionId;
use crate::runtime::{Identity, Instance, Scope};
use crate::util::printable;

impl Symbols<'_> {
    /// Unsampled functions count too, so that a name does not depend on what was sampled.
    pub(super) fn find_stable_names(&self) -> StableNames {
        let functions = &self.jit_code.functions;
        let is_used = |&id: &FunctionId| functions[id].is_load() && self.jit_code.is_used[id];
        let loads: Vec<_> = functions.indices().filter(is_used).collect();
        let compilation = |(at, &id): (usize, &FunctionId)| {
            self.prefetch_after(&loads, at);
            Compilation {
                function: id,
                process: (self.jit_code.jit_file_id(id), functions[id].pid),
                identity: self.identity(id),
            }
        };
        StableNames::new(loads.par_iter().enumerate().map(compilation).collect(), functions.len())
    }

    /// The file that a function's name states, or else that of its first line.
    pub fn source_file(&self, id: FunctionId) -> Option<String> {
        if let Scope::File(file) = self.identity(id).scope {
            return Some(file);
        }
        let lines = self.lines(id);
        Some(printable(&lines.files[lines.rows.first()?.file? as usize]))
    }

    fn identity(&self, id: FunctionId) -> Identity {
        let function = &self.jit_code.functions[id];
        let symbols = self.of_file(id);
        if let Some(source) = self.source_function(id) {
            return source.identity();
        }
        let mut identity =
            self.jit_code.matched_file_of(id).runtime.identify(&printable(&symbols.name(function)));
        if identity.instance == Instance::AtFirstRow {
            let lines = symbols.lines(function, None);
            if let Some((file, line)) = lines.rows.first().and_then(|row| row.file.zip(row.line)) {
                return Identity::at(
                    &identity.name,
                    &printable(&lines.files[file as usize]),
                    line.get(),
                    0,
                );
            }
        }
        if let Scope::File(file) = &mut identity.scope {
            *file = path_text(file.as_bytes());
        }
        identity
    }
}

impl SourceFunction<'_> {
    pub fn identity(&self) -> Identity {
        Identity::in_script(
            &printable(&self.name),
            &path_text(&self.file),
            self.line,
            self.column.unwrap_or(1),
        )
    }
}

fn path_text(path_or_url: &[u8]) -> String {
    printable(&file_names::from_url(path_or_url, |_| ()))
}
