//! Finds code that was freed before the recording began, where a library has been mapped since.
//!
//! perf gives no age to the mappings that it finds on attaching, and runtimes do report code that
//! lies in files, as V8 its builtins. So the file must be the runtime's own, or hold that code.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::MatchedFile;
use crate::model::{Function, FunctionId, ImageId, MappedFileId};
use crate::read::jit_file::{JitFile, Parsed};
use crate::read::recording::{Backing, Mapping, Processes};
use crate::util::{intersection, path_of};
use crate::{os, runtime};

const COMPARED_BYTES: usize = 256;

pub struct Libraries<'run> {
    processes: &'run Processes,
    /// What each image had mapped when the recording began, by address.
    by_image: FxHashMap<ImageId, Vec<&'run Mapping>>,
    last_opened: Option<(MappedFileId, Option<File>)>,
    pub freed: FxHashSet<FunctionId>,
}

impl<'run> Libraries<'run> {
    pub fn new(processes: &'run Processes) -> Self {
        Self {
            processes,
            by_image: FxHashMap::default(),
            last_opened: None,
            freed: FxHashSet::default(),
        }
    }

    pub fn check(&mut self, matched: &MatchedFile, parsed: &Parsed) {
        let processes = self.processes;
        if matched.is_fallback() || processes.images[matched.image].born.is_some() {
            return;
        }
        for (id, function) in matched.function_ids().zip(&parsed.functions) {
            if matched.clock.is_exact()
                && matched.clock.convert(function.time) > processes.first_time
            {
                continue;
            }
            let image = matched.image_of(function);
            let libraries =
                self.by_image.entry(image).or_insert_with(|| libraries_of(processes, image));
            let next = libraries
                .get(libraries.partition_point(|library| library.range.end <= function.start));
            if let Some(library) = next.copied()
                && !intersection(&library.range, &function.range()).is_empty()
                && !self.holds(library, function, &parsed.file)
            {
                self.freed.insert(id);
            }
        }
    }

    fn holds(&mut self, library: &Mapping, function: &Function, dump: &JitFile) -> bool {
        let Some((id, code)) = library.file().zip(dump.code(function)) else { return false };
        let (_, file) = match &mut self.last_opened {
            Some(last) if last.0 == id => last,
            other => {
                other.insert((id, os::open_regular(path_of(&self.processes.files[id].path)).ok()))
            }
        };
        let code = &code[..code.len().min(COMPARED_BYTES)];
        let stored = &mut [0; COMPARED_BYTES][..code.len()];
        library.range.start <= function.start
            && file.as_ref().is_some_and(|file| {
                file.read_exact_at(stored, library.offset_of(function.start)).is_ok()
            })
            && stored == code
    }
}

/// Those that can have been mapped after the runtime began to compile.
fn libraries_of(processes: &Processes, id: ImageId) -> Vec<&Mapping> {
    let image = &processes.images[id];
    let is_library = |mapping: &&Mapping| match mapping.backing {
        Backing::File(file) => {
            let is_runtime = Some(file) == image.executable
                || runtime::switch(&[processes.files[file].name()]).is_some();
            !is_runtime && mapping.shared.is_none()
        }
        Backing::Anonymous | Backing::Injected(_) => false,
    };
    let initial = image.memory.mappings().iter().take_while(|mapping| mapping.predates_recording());
    let mut libraries: Vec<_> = initial.filter(is_library).collect();
    libraries.sort_by_key(|library| library.range.start);
    libraries
}
