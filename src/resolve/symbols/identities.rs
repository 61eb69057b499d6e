//! Finds the source function of each load.

use super::positions::{Positions, SourceFunction};
use super::{Symbols, file_names};
use crate::model::FunctionId;
use crate::runtime::{Identity, Instance, Scope};
use crate::util::printable;

impl Symbols<'_> {
    pub(super) fn used_loads(&self) -> impl Iterator<Item = FunctionId> {
        let code = self.jit_code;
        code.functions.indices().filter(|&id| code.functions[id].is_load() && code.is_used[id])
    }

    /// Whether it is the runtime's own code, whose time belongs to its caller.
    pub fn is_stub(&self, id: FunctionId) -> bool {
        let name = self.file(id).raw_name(&self.jit_code.functions[id]);
        (self.jit_code.matched_file_of(id).runtime.is_stub)(&String::from_utf8_lossy(name))
    }

    /// The file that a function's name states, or else that of its first line.
    pub fn source_file(&self, id: FunctionId) -> Option<String> {
        if let Scope::File(file) = self.identity(id).scope {
            return Some(file);
        }
        let Positions { files, inlined, spans, .. } = self.positions(id);
        let first = spans.first()?.row;
        let calls = std::iter::successors(first.inlined, |&node| inlined[node as usize].parent);
        let file =
            calls.last().map_or(first.file, |outermost| inlined[outermost as usize].call.file);
        Some(path_text(&files[file? as usize]))
    }

    pub(super) fn identity(&self, id: FunctionId) -> Identity {
        let function = &self.jit_code.functions[id];
        let symbols = self.of_file(id);
        if let Some(source) = self.source_function(id) {
            return source.identity();
        }
        let mut identity =
            self.jit_code.matched_file_of(id).runtime.identify(&printable(&symbols.name(function)));
        if identity.instance == Instance::AtFirstRow {
            let Positions { files, spans, .. } = symbols.positions(function);
            if let Some((file, line)) = spans.first().and_then(|it| it.row.file.zip(it.row.line)) {
                let file = path_text(&files[file as usize]);
                return Identity::at(&identity.name, &file, line.get(), 0);
            }
        }
        if let Scope::File(file) = &mut identity.scope {
            *file = path_text(file.as_bytes());
        }
        identity
    }
}

impl SourceFunction<'_> {
    pub fn is_top_level(&self) -> bool {
        self.name.is_empty() && self.line == 1 && self.column.unwrap_or(1) == 1
    }

    /// Whether its script has a name such as `<unknown>`, which all evaluated scripts share.
    pub fn is_evaluated(&self) -> bool {
        self.file.contains(&b'<')
    }

    pub fn identity(&self) -> Identity {
        Identity::in_script(
            &printable(&self.name),
            &path_text(&self.file),
            self.line,
            self.column.unwrap_or(1),
        )
    }
}

pub fn path_text(path_or_url: &[u8]) -> String {
    printable(&file_names::from_url(path_or_url, |_| ()))
}
