//! Keeps an output from destroying an input.

use std::fs;
use std::path::Path;

use super::place::label;
use crate::error::{Error, ErrorKind, Result};
use crate::host::{self, FileId, Mapped, file_id, id_at, is_standard_stream};
use crate::recording::Input;
use crate::text::shown;

pub fn refused(path: &Path, cause: &str, flag: &str) -> Error {
    Error::new(ErrorKind::Refused, label(path), cause, format!("choose another place with {flag}"))
}

/// Fails if `output` is an input by any path or link, lies inside one, or holds one.
pub fn refuse_if_input(output: &Path, input: &Input, others: &[&Mapped]) -> Result<()> {
    let refuse = |relation: &str, victim: &Path| {
        let cause = format!("{relation} the input {}, and inputs are never changed", shown(victim));
        Err(Error::new(
            ErrorKind::Refused,
            label(output),
            cause,
            "choose another name for this output",
        ))
    };
    let files = || input.files().chain(others.iter().copied());
    let is_stream = is_standard_stream(output);
    let old = if is_stream {
        host::standard_output().and_then(|file| file.metadata())
    } else {
        fs::metadata(output)
    };
    if let Ok(old) = old {
        let id = file_id(&old);
        if let Some(file) = files().find(|file| file.id() == id) {
            return refuse("is", file.path());
        }
        if old.is_file()
            && is_standard_stream(&input.path)
            && host::standard_input_metadata().is_ok_and(|input| file_id(&input) == id)
        {
            return refuse("is", Path::new("on standard input"));
        }
        if let Some(file) = files().find(|file| old.is_dir() && lies_within(file.path(), id)) {
            return refuse("holds", file.path());
        }
    }
    let folder = id_at(&input.path).filter(|_| input.is_directory && !is_stream);
    if folder.is_some_and(|id| lies_within(host::folder_of(output), id) || lies_within(output, id))
    {
        return refuse("lies inside", &input.path);
    }
    Ok(())
}

/// Whether `path` is `folder` or leads to something below it.
fn lies_within(path: &Path, folder: FileId) -> bool {
    fs::canonicalize(path)
        .is_ok_and(|path| path.ancestors().any(|step| id_at(step) == Some(folder)))
}
