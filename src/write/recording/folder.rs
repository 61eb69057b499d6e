//! Recordings that are directories: writing one, and telling whether one may be replaced.

use std::fs::{DirEntry, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::forms;
use super::merge::Merge;
use super::sink::Sink;
use crate::api::setting::OUTPUT;
use crate::api::{Code, Error, Result, Warning};
use crate::os::{Access, StagedFolder, file_id, open_regular};
use crate::read::recording::Input;

const MAIN: &str = "data";
const KCORE_DIR: &str = "kcore_dir";

/// Fills `folder`, which will be called `path`.
pub fn write(merge: &mut Merge, folder: &StagedFolder, path: &Path) -> Result<Vec<Warning>> {
    let input = merge.recording.input;
    let failed = |error| Error::writing(path, error, OUTPUT);
    for (part, file) in input.files().enumerate() {
        let name = file.path().file_name().filter(|_| part > 0).map_or(Path::new(MAIN), Path::new);
        let out = folder.create(name, input.access()).map_err(failed)?;
        forms::write_like_input(merge, part, file, &mut Sink::new(&out, path, OUTPUT))?;
    }

    let warn = |file: PathBuf| {
        let cause = "left out, as it is no regular file of the recording";
        Warning::about(Code::FEATURE_DROPPED, &file, cause, "copy it if perf needs it")
    };
    Ok(copy_kernel_files(input, folder, failed)?.into_iter().map(warn).collect())
}

/// Copies the `kcore_dir` of a recording that has one. Returns the entries that it left out.
pub fn copy_kernel_files(
    input: &Input,
    folder: &StagedFolder,
    cannot_write: impl Fn(io::Error) -> Error,
) -> Result<Vec<PathBuf>> {
    let mut left_out = Vec::new();
    let Some(kcore_dir) = &input.kcore_dir else { return Ok(left_out) };
    let unreadable = |error| Error::reading(kcore_dir, error);
    for entry in fs::read_dir(kcore_dir).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        // A link could lead to any file that we may read and the recording's owner may not.
        if !is_file(&entry) || kcore_dir.is_symlink() {
            left_out.push(entry.path());
            continue;
        }
        let mut from = open_regular(&entry.path())?;
        let access = input.access().and(Access::of(&from.metadata().map_err(unreadable)?));
        let copy = folder.create(&Path::new(KCORE_DIR).join(entry.file_name()), access);
        copy.and_then(|mut copy| io::copy(&mut from, &mut copy)).map_err(&cannot_write)?;
    }
    left_out.sort();
    Ok(left_out)
}

pub fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
}

/// Whether removing `folder` would remove a recording and nothing else.
pub fn holds_only_a_recording(folder: &Path) -> bool {
    const TRIES: usize = 16;
    let identity = || {
        fs::symlink_metadata(folder).ok().map(|status| (file_id(&status), status.modified().ok()))
    };
    // Another run may swap in its own output while we look.
    for _ in 0..TRIES {
        let before = identity();
        if has_magic(&folder.join(MAIN)) && all_entries(folder, belongs_to_recording) {
            return true;
        }
        if identity() == before {
            break;
        }
    }
    false
}

fn has_magic(path: &Path) -> bool {
    let mut magic = [0; 8];
    let is_read =
        open_regular(path).is_ok_and(|mut file: File| file.read_exact(&mut magic).is_ok());
    is_read && matches!(&magic, b"PERFILE2" | b"2ELIFREP")
}

fn belongs_to_recording(entry: &DirEntry) -> bool {
    let is_kernel_file = |entry: &DirEntry| {
        is_file(entry)
            && ["kcore", "kallsyms", "modules"].iter().any(|name| entry.file_name() == *name)
    };
    match entry.file_name().to_str() {
        Some(MAIN) => is_file(entry),
        Some(KCORE_DIR) => {
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && all_entries(&entry.path(), is_kernel_file)
        }
        Some(name) => {
            is_file(entry)
                && name.strip_prefix("data.").is_some_and(|number| number.parse::<u32>().is_ok())
        }
        None => false,
    }
}

fn all_entries(folder: &Path, test: impl Fn(&DirEntry) -> bool) -> bool {
    fs::read_dir(folder)
        .is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(|entry| test(&entry))))
}

fn is_file(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_file())
}
