//! Opens the files of a recording.

use std::fs::File;
use std::io::{IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::api::setting::{INPUT, JIT_DIRS};
use crate::api::{Error, ErrorKind, Result};
use crate::format::sniff::{FileKind, sniff};
use crate::os;
use crate::os::{Access, Mapped, PathKind, Spool, folder_of};

pub struct Input {
    pub path: PathBuf,
    pub main: Mapped,
    /// The `data.N` files of a `--threads` recording.
    pub parts: Vec<Mapped>,
    pub is_directory: bool,
    pub kcore_dir: Option<PathBuf>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| Error::reading(path, error);
        let kind = PathKind::of(path);
        let is_directory = kind != PathKind::Standard && path.is_dir();
        if is_directory && !path.join("data").exists() {
            let cause = "is a folder with no `data` file, where a perf recording was expected";
            let advice = format!("give {INPUT} the perf.data itself");
            return Err(Error::new(ErrorKind::WrongFormat, path, cause, &advice));
        }
        let main = if is_directory {
            Mapped::open(&path.join("data"))?
        } else {
            match kind {
                PathKind::Standard => open_stream(os::standard_input().map_err(failed)?, path)?,
                PathKind::Fifo | PathKind::Descriptor => {
                    open_stream(File::open(path).map_err(failed)?, path)?
                }
                _ => Mapped::open(path)?,
            }
        };
        let parts = if is_directory { part_paths(path).map_err(failed)? } else { Vec::new() };
        let parts = parts.iter().map(|part| Mapped::open(part)).collect::<Result<_>>()?;
        let kcore_dir =
            Some(path.join("kcore_dir")).filter(|folder| is_directory && folder.is_dir());
        require_recording(&main, main.path())?;
        Ok(Self { path: path.to_owned(), main, parts, is_directory, kcore_dir })
    }

    pub fn files(&self) -> impl Iterator<Item = &Mapped> {
        [&self.main].into_iter().chain(&self.parts)
    }

    pub fn size(&self) -> u64 {
        self.files().map(|file| file.len() as u64).sum()
    }

    pub fn access(&self) -> Access {
        let folder = if self.is_directory { fs::metadata(&self.path).ok() } else { None };
        let folder = folder.as_ref().map(Access::of);
        self.parts.iter().map(Mapped::access).chain(folder).fold(self.main.access(), Access::and)
    }

    /// The folder that the recording lies in. For a stream, that is the working directory.
    pub fn folder(&self) -> &Path {
        if PathKind::of(&self.path) == PathKind::Descriptor {
            Path::new(".")
        } else {
            folder_of(&self.path)
        }
    }
}

fn part_paths(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut parts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let number = entry
            .file_name()
            .to_str()
            .and_then(|name| name.strip_prefix("data.")?.parse::<u32>().ok());
        parts.extend(number.map(|number| (number, entry.path())));
    }
    parts.sort();
    Ok(parts.into_iter().map(|(_, path)| path).collect())
}

/// Dumps are complete only when the recording is, so a stream is first kept on disk to its end.
fn open_stream(mut stream: File, path: &Path) -> Result<Mapped> {
    let unread = |error| Error::reading(path, error);
    if stream.is_terminal() {
        let cause = "is a terminal, where a perf recording was expected";
        let advice = "pipe `perf record -o -` into it";
        return Err(Error::new(ErrorKind::WrongFormat, path, cause, advice));
    }
    if stream.metadata().map_err(unread)?.is_file()
        && stream.stream_position().map_err(unread)? == 0
    {
        return Mapped::of_file(&stream, path);
    }
    let mut buffer = Vec::new();
    (&stream).take(16).read_to_end(&mut buffer).map_err(unread)?;
    require_recording(&buffer, path)?;

    let Spool { file: mut spool, folder } = Spool::new()?;
    let unwritten = |error| Error::writing(&folder, error, Spool::SETTING);
    while !buffer.is_empty() {
        spool.write_all(&buffer).map_err(unwritten)?;
        buffer.clear();
        (&stream).take(1 << 20).read_to_end(&mut buffer).map_err(unread)?;
    }
    Mapped::of_file(&spool, path)
}

fn require_recording(bytes: &[u8], path: &Path) -> Result<()> {
    let kind = sniff(bytes);
    let advice = match kind {
        FileKind::Recording => return Ok(()),
        FileKind::Jitdump | FileKind::Oprofile | FileKind::PerfMap => &format!(
            "give {INPUT} the perf.data and {JIT_DIRS} this file's folder, or run `jitinject inspect` on it"
        ),
        FileKind::Empty => "check that perf record ran, and read its messages",
        FileKind::Other(what) if what.contains("PERFFILE") => "record again with perf 3.4 or later",
        FileKind::Other(_) => {
            &format!("give {INPUT} the file that perf record wrote, unpacked if it is archived")
        }
    };
    let cause =
        format!("is {}, where a perf recording (magic PERFILE2) was expected", kind.description());
    Err(Error::new(ErrorKind::WrongFormat, path, &cause, advice).at(0))
}
