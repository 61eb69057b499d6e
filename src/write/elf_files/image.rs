//! Stores the one file of `--by-function`.
//!
//! `perf diff` pairs rows by the last part of their file's path, so its name is the same in every
//! run, and each run's file has a subfolder.

use std::io;

use super::folders::{ElfFolders, IMAGE_NAME, PREFIX};
use super::{BuildId, worker};
use crate::api::setting::ELF_DIR;
use crate::api::{Error, Options, Result};
use crate::model::JitFileId;
use crate::os::{Access, Mapped, ProtectedPaths};
use crate::read::recording::Recording;
use crate::resolve::symbols::Symbols;
use crate::write::buildid_cache::Cache;
use crate::write::elf::{ElfFile, Kind};

pub struct StoredImage {
    pub recorded_path: Vec<u8>,
    pub build_id: BuildId,
}

/// `jit_files` are those that the file is made from. The first decides where it goes.
pub fn store_image(
    built: io::Result<ElfFile>,
    jit_files: &[JitFileId],
    symbols: &Symbols,
    recording: &Recording,
    options: &Options,
    protected: &ProtectedPaths,
) -> Result<StoredImage> {
    let first = jit_files[0];
    let mut folders = ElfFolders::new([first].into(), symbols, recording, options)?;
    let built = built.map_err(|error| Error::writing(&folders.of(first).path, error, ELF_DIR))?;
    let cache = options.buildid_dir.as_deref().map(Cache::open).transpose()?;
    let inputs: Vec<_> = jit_files.iter().map(|&id| &symbols.by_jit_file[id].file.bytes).collect();
    let access = inputs.iter().copied().map(Mapped::access).fold(inputs[0].access(), Access::and);
    let check_inputs = || inputs.iter().copied().try_for_each(Mapped::check_unchanged);
    let protected = protected.named(PREFIX);
    let path = loop {
        folders.use_subfolder(&built.build_id)?;
        let destination = folders.of(first).destination();
        let path = destination.join(IMAGE_NAME);
        if let Some(protected) = &protected {
            protected.check(&path, ELF_DIR)?;
        }
        let folder = folders.of(first).open();
        let folder = folder.map_err(|error| Error::writing(&destination, error, ELF_DIR))?;
        if worker::put(&built, &folder, IMAGE_NAME.as_ref(), access, true, check_inputs)? {
            break path;
        }
    };
    if let Some(cache) = cache {
        cache.enter(&path, &built.build_id, access)?;
    }
    let mut recorded_path = Vec::new();
    folders.of(first).push_recorded(&mut recorded_path, &Kind::SourceView);
    recorded_path.extend(IMAGE_NAME.bytes());
    Ok(StoredImage { recorded_path, build_id: built.build_id })
}
