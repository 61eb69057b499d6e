//! Keeps the scripts and maps of sampled code beside the recording, so that a rebuild or an edit
//! cannot change what a later injection finds.

use std::io::{self, Write};
use std::path::Path;

use super::analysis::Analysis;
use crate::api::{Code, Options, Warning};
use crate::os::{Access, Folder, Mapped, folder_of, put_copy};
use crate::resolve::symbols::{KEPT_FOLDER, KEPT_MARK, Kept, kept_name};
use crate::util::shown;

/// Tells of the first file that could not be kept.
pub fn keep(analysis: &Analysis, options: &Options) -> Option<Warning> {
    if !options.keeps_scripts {
        return None;
    }
    let Analysis { symbols, usage, .. } = analysis;
    let functions = symbols.jit_code.functions.indices();
    let seen: Vec<_> = functions.filter(|&id| usage.is_seen(id)).collect();
    let mut files = symbols.files_to_keep(&seen);
    if files.is_empty() {
        return None;
    }
    files.insert(KEPT_MARK.into(), Kept::Text(""));
    let root = folder_of(&options.input);
    let mut warning = None;
    for (path, kept) in &files {
        if let Err(error) = put(root, path, kept) {
            let cause = format!("no copy of {} could be kept: {error}", shown(path));
            let advice = "leave it as it is for as long as this recording may be injected again";
            warning.get_or_insert(Warning::about(Code::RECORD_LIMITED, root, &cause, advice));
        }
    }
    warning
}

fn put(root: &Path, path: &Path, kept: &Kept) -> io::Result<()> {
    let inside = Path::new(KEPT_FOLDER).join(kept_name(path));
    let folder = Folder::open(root)?.descend(inside.parent().into_iter().flatten())?;
    let name = inside.file_name().unwrap_or_default();
    match kept {
        Kept::File(file) => {
            put_copy(&folder, name, &Mapped::open(file).map_err(io::Error::other)?, Access::PRIVATE)
        }
        Kept::Text(text) => {
            let mut staged = folder.stage(Access::PRIVATE)?;
            staged.file.write_all(text.as_bytes())?;
            staged.publish(&folder, name).map(drop)
        }
    }
}
