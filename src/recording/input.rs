//! Opens the files of a recording.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, ErrorKind, Result};
use crate::format::sniff::{FileKind, sniff};
use crate::host::{Access, Mapped, Spool, folder_of, is_standard_stream};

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
        let failed = |error: io::Error| Error::reading(path, &error);
        let kind = fs::metadata(path).map(|metadata| metadata.file_type());
        let (mut parts, mut kcore_dir, mut is_directory) = (Vec::new(), None, false);
        let main = if is_standard_stream(path) {
            open_stream(io::stdin().as_fd().try_clone_to_owned().map_err(failed)?.into(), path)?
        } else if kind.as_ref().is_ok_and(FileTypeExt::is_fifo) {
            open_stream(File::open(path).map_err(failed)?, path)?
        } else if kind.is_ok_and(|kind| kind.is_dir()) {
            if !path.join("data").exists() {
                let cause = "is a folder with no `data` file, where a perf recording was expected";
                return Err(Error::new(
                    ErrorKind::WrongFormat,
                    path,
                    cause,
                    "give -i the perf.data itself",
                ));
            }
            parts = part_paths(path)
                .map_err(failed)?
                .iter()
                .map(|part| Mapped::open(part))
                .collect::<Result<_>>()?;
            kcore_dir = Some(path.join("kcore_dir")).filter(|folder| folder.is_dir());
            is_directory = true;
            Mapped::open(&path.join("data"))?
        } else {
            Mapped::open(path)?
        };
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
        let folder = fs::metadata(&self.path)
            .ok()
            .filter(|_| self.is_directory)
            .map(|folder| Access::of(&folder));
        self.parts.iter().map(Mapped::access).chain(folder).fold(self.main.access(), Access::and)
    }

    /// The folder that the recording lies in. For a stream, that is the working directory.
    pub fn folder(&self) -> &Path {
        let is_descriptor =
            self.path == Path::new("/dev/stdin") || self.path.starts_with("/dev/fd");
        if is_descriptor { Path::new(".") } else { folder_of(&self.path) }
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
    let unread = |error: io::Error| Error::reading(path, &error);
    if stream.is_terminal() {
        let cause = "is a terminal, where a perf recording was expected";
        return Err(Error::new(
            ErrorKind::WrongFormat,
            path,
            cause,
            "pipe `perf record -o -` into it",
        ));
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
    let unwritten = |error: io::Error| Error::writing(&folder, &error, Spool::FLAG);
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
        FileKind::Jitdump | FileKind::Oprofile | FileKind::PerfMap => {
            "give -i the perf.data and --jit-dir this file's folder, or run `jitinject inspect` on it"
        }
        FileKind::Empty => "check that perf record ran, and read its messages",
        FileKind::Other(what) if what.contains("PERFFILE") => "record again with perf 3.4 or later",
        FileKind::Other(_) => "give -i the file that perf record wrote, unpacked if it is archived",
    };
    let cause =
        format!("is {}, where a perf recording (magic PERFILE2) was expected", kind.description());
    Err(Error::new(ErrorKind::WrongFormat, path, cause, advice).at(0))
}
