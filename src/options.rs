//! What a run is asked to do.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::host::is_standard_stream;

/// The settings of a run. Make them with [`Options::new`], then set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The recording: a file, a `--threads` folder, or `-` for standard input.
    pub input: PathBuf,
    /// Where the new recording goes, or `-` for pipe form on standard output. The default is the
    /// input's path with `.jitted` added, or standard output for standard input.
    pub output: Option<PathBuf>,
    /// Folders to search first for dumps and maps, with their subfolders.
    pub jit_dirs: Vec<PathBuf>,
    /// Where the ELF files go. The default is beside each dump or map.
    pub elf_dir: Option<PathBuf>,
    /// A build id cache to enter the ELF files in.
    pub buildid_dir: Option<PathBuf>,
    /// Write only the functions that some sample can show.
    pub only_sampled: bool,
    /// Write a few ELF files per process, not one per function.
    pub pack: bool,
    /// Use dumps and maps that other users own in world-writable folders.
    pub force: bool,
    /// Where the caller will write the report, which must be neither an input nor the output.
    pub(crate) json: Option<PathBuf>,
    pub(crate) progress: Progress,
}

impl Options {
    /// The default settings for this recording.
    pub fn new(input: impl Into<PathBuf>) -> Self {
        Self {
            input: input.into(),
            output: None,
            jit_dirs: Vec::new(),
            elf_dir: None,
            buildid_dir: None,
            only_sampled: false,
            pack: false,
            force: false,
            json: None,
            progress: Progress::default(),
        }
    }

    pub(crate) fn output_path(&self) -> PathBuf {
        match &self.output {
            Some(output) => output.clone(),
            None if is_standard_stream(&self.input) => self.input.clone(),
            None => {
                let mut path = self.input.components().as_path().as_os_str().to_owned();
                path.push(".jitted");
                path.into()
            }
        }
    }
}

type Listener = dyn Fn(&'static str, u64, u64) + Send + Sync;

/// Hears a phase's name, how much of it is done, and how much there is.
#[derive(Clone, Default)]
pub struct Progress(pub Option<Arc<Listener>>);

impl Progress {
    pub fn tell(&self, phase: &'static str, done: u64, total: u64) {
        if let Some(listener) = &self.0 {
            listener(phase, done, total);
        }
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Progress")
    }
}
