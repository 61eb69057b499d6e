//! The one guard against overwriting: the files of a run that no output may replace.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{FileId, PathKind, file_id, folder_of, id_at, label, standard_input, standard_output};
use crate::api::{Error, Result};
use crate::util::shown;

#[derive(Clone, Default)]
pub struct ProtectedPaths {
    inputs: Vec<(PathBuf, FileId)>,
    /// These need not exist yet.
    outputs: Vec<PathBuf>,
}

impl ProtectedPaths {
    pub fn add_input(&mut self, path: &Path) {
        let found = match PathKind::of(path) {
            PathKind::Standard => standard_input().and_then(|input| input.metadata()),
            _ => fs::metadata(path),
        };
        let found = found.ok().filter(|found| found.is_file() || found.is_dir());
        self.inputs.extend(found.map(|found| (path.to_owned(), file_id(&found))));
    }

    pub fn add_output(&mut self, path: &Path) {
        self.outputs.push(path.to_owned());
    }

    /// Those that a file whose name starts with `prefix` could replace, if there are any.
    pub fn named(&self, prefix: &str) -> Option<Self> {
        let has_prefix = |path: &Path| {
            path.file_name().is_some_and(|name| name.as_bytes().starts_with(prefix.as_bytes()))
        };
        let is_named = |path: &PathBuf| {
            has_prefix(path) || fs::canonicalize(path).is_ok_and(|target| has_prefix(&target))
        };
        let mut named = self.clone();
        named.inputs.retain(|(path, _)| is_named(path));
        named.outputs.retain(is_named);
        (named.inputs.len() + named.outputs.len() > 0).then_some(named)
    }

    /// Fails if `output` is a kept file by any path or link, lies inside an input, or holds one.
    pub fn check(&self, output: &Path, setting: &str) -> Result<()> {
        let is_standard = PathKind::of(output) == PathKind::Standard;
        let old = if is_standard {
            standard_output().and_then(|file| file.metadata())
        } else {
            fs::metadata(output)
        };
        let old_folder = old.as_ref().ok().filter(|old| old.is_dir()).map(file_id);
        let old = old.as_ref().ok().map(file_id);
        let above = if is_standard {
            Vec::new()
        } else {
            [folders_to(folder_of(output)), folders_to(output)].concat()
        };
        for (input, id) in &self.inputs {
            let relation = match old_folder {
                _ if old == Some(*id) => "is",
                Some(folder) if folders_to(input).contains(&folder) => "holds",
                _ if above.contains(id) => "lies inside",
                _ => continue,
            };
            let name =
                if input == Path::new("-") { "on standard input".into() } else { shown(input) };
            let cause = format!("{relation} the input {name}, and inputs are never changed");
            return Err(Error::refused(label(output), &cause, setting));
        }
        if self.outputs.iter().any(|other| is_same_destination(output, other)) {
            return Err(Error::refused(label(output), "is also another output", setting));
        }
        Ok(())
    }
}

/// Whether two paths lead to one file, or would once it is made.
pub fn is_same_destination(a: &Path, b: &Path) -> bool {
    super::is_same_file(a, b)
        || a.file_name() == b.file_name() && super::is_same_file(folder_of(a), folder_of(b))
}

/// What `path` leads to, and each folder above that.
fn folders_to(path: &Path) -> Vec<FileId> {
    fs::canonicalize(path).iter().flat_map(|path| path.ancestors()).filter_map(id_at).collect()
}
