//! Where ELF files go, what they are called, and how the recording spells their paths.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use super::BuildId;
use crate::error::{Error, ErrorKind, Result};
use crate::format::perf_data::side_band::PATH_MAX;
use crate::host::{FileId, file_id, folder_of, id_at};
use crate::options::Options;
use crate::plan::{Plan, PlannedFile};
use crate::sources::Sources;
use crate::text::hex;

pub const FLAG: &str = "--elf-dir";
const PREFIX: &str = "jitted-";
const LONGEST_NAME: usize = "jitted-4294967295-pack-0123456789abcdef.so".len();

pub fn push_name(out: &mut Vec<u8>, pid: u32, file: &PlannedFile, build_id: &BuildId) {
    // Writing to a vector cannot fail.
    let _ = match file.number {
        Some(number) => write!(out, "{PREFIX}{pid}-{number}.so"),
        None => write!(out, "{PREFIX}{pid}-pack-{}.so", hex(&build_id[..8])),
    };
}

/// A folder that gets ELF files.
pub struct Place {
    pub number: usize,
    /// Absolute.
    pub path: PathBuf,
    /// Other files of this run that are here, and are named like ELF files of ours.
    kept: Vec<OsString>,
}

impl Place {
    /// Appends the start of a recorded path, up to the file's name.
    pub fn push_recorded(&self, out: &mut Vec<u8>, is_anchored: bool) {
        // perf takes the first for text maps and rewrites the others for Android. For
        // /tmp/jitted-*, it tells libdw that the file is laid out as its own are.
        const SPECIAL: [&[u8]; 3] = [b"/tmp/perf-", b"/data/app-lib/", b"/system/lib/"];
        let start = out.len();
        out.extend_from_slice(self.path.as_os_str().as_bytes());
        if !out.ends_with(b"/") {
            out.push(b'/');
        }
        let folder = &out[start..];
        if SPECIAL.iter().any(|special| folder.starts_with(special))
            || (is_anchored && (folder == b"/tmp/" || folder.starts_with(b"/tmp/jitted-")))
        {
            out.splice(start..start, *b"/.");
        }
    }

    pub fn refuse_if_kept(&self, name: &OsStr) -> Result<()> {
        if self.kept.iter().any(|kept| kept == name) {
            let cause = "is an input or output of this run, and an ELF file would replace it";
            let advice = format!("rename it, or choose another folder with {FLAG}");
            return Err(Error::new(ErrorKind::Refused, &self.path.join(name), cause, advice));
        }
        Ok(())
    }
}

pub struct Places {
    places: Vec<Place>,
    /// Meaningless for a source that no file is made from.
    by_source: Vec<usize>,
}

impl Places {
    pub fn new(plan: &Plan, sources: &Sources, options: &Options) -> Result<Self> {
        let mut is_needed = vec![false; sources.sources.len()];
        for file in &plan.files {
            is_needed[sources.functions[plan.members(file)[0] as usize].source as usize] = true;
        }
        let kept = files_to_keep(sources, options);
        let (mut places, mut by_source) = (Vec::new(), vec![0; is_needed.len()]);
        let mut known = HashMap::new();
        for (index, source) in sources.sources.iter().enumerate().filter(|(at, _)| is_needed[*at]) {
            let folder = wanted_folder(source.listing.file.path(), options);
            by_source[index] = *known.entry(folder).or_insert(places.len());
            if by_source[index] == places.len() {
                places.push(prepare(folder, places.len(), &kept)?);
            }
        }
        Ok(Self { places, by_source })
    }

    pub fn of(&self, source: u32) -> &Place {
        &self.places[self.by_source[source as usize]]
    }
}

fn wanted_folder<'a>(source: &'a Path, options: &'a Options) -> &'a Path {
    match &options.elf_dir {
        Some(folder) => folder,
        // A path through /proc/PID/root lasts only as long as the process.
        None if source.starts_with("/proc") => folder_of(&options.input),
        None => folder_of(source),
    }
}

fn prepare(folder: &Path, number: usize, kept: &[(FileId, OsString)]) -> Result<Place> {
    let (path, id) = resolve(folder).map_err(|error| Error::writing(folder, &error, FLAG))?;
    if "/.".len() + path.as_os_str().len() + "/".len() + LONGEST_NAME >= PATH_MAX {
        let cause = format!("is too long a path: a recording has room for {PATH_MAX} bytes");
        let advice = format!("choose a folder with a shorter path with {FLAG}");
        return Err(Error::new(ErrorKind::OverLimit, &path, cause, advice));
    }
    let kept = kept.iter().filter(|(folder, _)| *folder == id).map(|(_, name)| name.clone());
    Ok(Place { number, path, kept: kept.collect() })
}

/// Makes `folder` if need be, and finds its canonical path.
fn resolve(folder: &Path) -> io::Result<(PathBuf, FileId)> {
    let metadata = fs::metadata(folder).or_else(|_| {
        fs::create_dir_all(folder)?;
        fs::metadata(folder)
    })?;
    if !metadata.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    // The links in /proc can lead into another mount namespace, where their text means nothing.
    let id = file_id(&metadata);
    let is_same = |path: &PathBuf| id_at(path) == Some(id);
    let canonical = fs::canonicalize(folder).ok().filter(is_same);
    Ok((canonical.map_or_else(|| path::absolute(folder), Ok)?, id))
}

/// The folder and name of each file of this run that an ELF file could take the place of.
fn files_to_keep(sources: &Sources, options: &Options) -> Vec<(FileId, OsString)> {
    let output = options.output_path();
    let own = [Some(&*options.input), Some(&*output), options.json.as_deref()];
    let listed = sources.sources.iter().map(|source| source.listing.file.path());
    let mut kept = Vec::new();
    for path in own.into_iter().flatten().chain(listed) {
        let target = path.is_symlink().then(|| fs::canonicalize(path).ok()).flatten();
        for path in [Some(path), target.as_deref()].into_iter().flatten() {
            if let Some(name) = path.file_name()
                && name.as_bytes().starts_with(PREFIX.as_bytes())
                && let Some(folder) = id_at(folder_of(path))
            {
                kept.push((folder, name.to_owned()));
            }
        }
    }
    kept
}
