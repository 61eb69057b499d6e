//! What a run is asked to do.

use std::path::PathBuf;

/// How the advice in an error names a setting. The command line puts its flags in their place.
pub mod setting {
    pub const INPUT: &str = "Options::input";
    pub const OUTPUT: &str = "Options::output";
    pub const JIT_DIRS: &str = "Options::jit_dirs";
    pub const ELF_DIR: &str = "Options::elf_dir";
    pub const BUILDID_DIR: &str = "Options::buildid_dir";
}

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
    /// Give each source function one row in perf, under a name that is the same in the next run.
    pub by_function: bool,
    /// Give JavaScript the files, lines and names of its original source, by its source maps.
    pub source_maps: bool,
    /// Use dumps and maps that other users own in world-writable folders.
    pub force: bool,
    /// Replace copies of the stack by call chains. `record` does so if it chose DWARF stacks itself.
    pub(crate) converts_stacks: bool,
    /// Warn if many stacks miss their roots, with the advice that suits `record`.
    pub(crate) warns_of_cut_stacks: bool,
    /// Keep the scripts and maps of sampled code beside the recording, as `record` does.
    pub(crate) keeps_scripts: bool,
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
            by_function: false,
            source_maps: false,
            force: false,
            converts_stacks: false,
            warns_of_cut_stacks: false,
            keeps_scripts: false,
        }
    }
}
