//! The image of an output: staged, written, and only then given its name.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::io::{IsTerminal, Seek};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::merge::Merge;
use super::rewrite::{Rewriter, Rewriting};
use super::sink::Sink;
use super::{folder, forms};
use crate::api::setting::OUTPUT;
use crate::api::{Error, Result, Warning};
use crate::os;
use crate::os::{Access, Folder, Output, PathKind, Spool, Staged, StagedFolder};
use crate::read::recording::Recording;
use crate::util::Progress;
use crate::write::mmaps::Mappings;

/// Where the output recording goes. Dropping it unpublished leaves any old output as it was.
pub struct Destination {
    path: PathBuf,
    stage: Stage,
}

enum Stage {
    Stream { file: File, is_pipe_form: bool },
    File { staged: Staged, parent: Folder, name: OsString },
    Folder { staged: StagedFolder, parent: Folder, name: OsString },
}

impl Destination {
    /// Fails early if the output cannot go to `path`.
    pub fn prepare(path: &Path, recording: &Recording) -> Result<Self> {
        let input = recording.input;
        let failed = |error| Error::writing(path, error, OUTPUT);
        let stage = match Output::open(path, OUTPUT)? {
            Output::Stream(file) if file.is_terminal() => {
                let cause = "is a terminal, and a recording is not text";
                return Err(Error::refused(
                    os::label(path),
                    cause,
                    &format!("a pipe, or with {OUTPUT}"),
                ));
            }
            Output::Stream(file) => Stage::Stream {
                file,
                is_pipe_form: PathKind::of(path) == PathKind::Standard || input.is_directory,
            },
            Output::Name { parent, name, is_folder } => {
                if is_folder {
                    check_replaceable(path, input.is_directory)?;
                }
                if input.is_directory {
                    let staged = StagedFolder::new(&parent, input.access()).map_err(failed)?;
                    Stage::Folder { staged, parent, name }
                } else if os::is_spelled_as_folder(path) {
                    let cause = "names a folder, but this recording is one file";
                    return Err(Error::refused(path, cause, OUTPUT));
                } else {
                    let staged = parent.stage(input.access()).map_err(failed)?;
                    Stage::File { staged, parent, name }
                }
            }
        };
        Ok(Self { path: os::label(path).to_owned(), stage })
    }

    pub fn write(
        &mut self,
        recording: &Recording,
        mappings: &mut Mappings,
        rewriter: Option<&mut dyn Rewriter>,
        progress: &Progress,
    ) -> Result<Vec<Warning>> {
        let rewriting = rewriter.map(|rewriter| Rewriting::new(recording, rewriter));
        self.write_merged(&mut Merge::new(recording, Some(mappings), rewriting, progress))
    }

    fn write_merged(&self, merge: &mut Merge) -> Result<Vec<Warning>> {
        let main = &merge.recording.input.main;
        let sink = |file| Sink::new(file, &self.path, OUTPUT);
        match &self.stage {
            Stage::Folder { staged, .. } => return folder::write(merge, staged, &self.path),
            Stage::Stream { file, is_pipe_form: true } => {
                return forms::write_pipe(merge, &mut sink(file));
            }
            Stage::Stream { file, .. }
                if forms::needs_seeking(merge) && !is_seekable_device(file) =>
            {
                write_by_way_of_spool(merge, &mut sink(file))?;
            }
            Stage::Stream { file, .. } => forms::write_like_input(merge, 0, main, &mut sink(file))?,
            Stage::File { staged, .. } => {
                let mut sink = sink(&staged.file);
                forms::write_like_input(merge, 0, main, &mut sink)?;
                sink.attempt(|_| staged.settle())?;
            }
        }
        Ok(Vec::new())
    }

    pub fn publish(self) -> Result<()> {
        // The run took time, so what was checked at its start is checked again.
        let has_folder = |parent: &Folder, name: &OsString| {
            parent.path().join(name).symlink_metadata().is_ok_and(|old| old.is_dir())
        };
        let published = match self.stage {
            Stage::Stream { .. } => Ok(()),
            Stage::File { staged, parent, name } if has_folder(&parent, &name) => {
                check_replaceable(&self.path, false)?;
                staged.publish_over_folder(&parent, &name)
            }
            Stage::File { staged, parent, name } => staged.publish(&parent, &name),
            Stage::Folder { staged, parent, name } => {
                if has_folder(&parent, &name) {
                    check_replaceable(&self.path, true)?;
                }
                staged.publish(&parent, &name)
            }
        };
        published.map_err(|error| Error::writing(&self.path, error, OUTPUT))
    }
}

fn check_replaceable(path: &Path, by_folder: bool) -> Result<()> {
    if folder::holds_only_a_recording(path) || by_folder && folder::is_empty(path) {
        return Ok(());
    }
    let cause = "is a folder, and only one that holds just a recording is replaced";
    Err(Error::refused(path, cause, OUTPUT))
}

/// True of `/dev/null`, for which a spool would be a waste.
fn is_seekable_device(mut file: &File) -> bool {
    file.metadata().is_ok_and(|status| status.file_type().is_char_device()) && file.rewind().is_ok()
}

/// File form starts with sizes that are known only at its end, and a stream cannot go back.
fn write_by_way_of_spool(merge: &mut Merge, sink: &mut Sink) -> Result<()> {
    let Spool { file: mut spool, folder } = Spool::new()?;
    let main = &merge.recording.input.main;
    forms::write_like_input(merge, 0, main, &mut Sink::new(&spool, &folder, Spool::SETTING))?;
    main.check_unchanged()?;
    spool.rewind().map_err(|error| Error::writing(&folder, error, Spool::SETTING))?;
    sink.attempt(|sink| io::copy(&mut spool, sink))?;
    sink.finish()
}

/// A private copy of a recording that is one file, with its samples changed.
pub fn spool_rewritten(recording: &Recording, rewriter: &mut dyn Rewriter) -> Result<File> {
    let Spool { file, folder } = Spool::new()?;
    let progress = Progress::new(None);
    let mut merge =
        Merge::new(recording, None, Some(Rewriting::new(recording, rewriter)), &progress);
    let main = &recording.input.main;
    forms::write_like_input(&mut merge, 0, main, &mut Sink::new(&file, &folder, Spool::SETTING))?;
    main.check_unchanged()?;
    Ok(file)
}

/// Writes `bytes` to a stream, or as a file that appears whole. `setting` is the option that named it.
pub fn write_small_file(path: &Path, bytes: &[u8], access: Access, setting: &str) -> Result<()> {
    let failed = |error| Error::writing(path, error, setting);
    let write = |file: &File| {
        let mut sink = Sink::new(file, os::label(path), setting);
        sink.put(bytes)?;
        sink.finish()
    };
    match Output::open(path, setting)? {
        Output::Stream(file) => write(&file),
        Output::Name { is_folder, .. } if is_folder || os::is_spelled_as_folder(path) => {
            Err(Error::refused(path, "names a folder and no file", setting))
        }
        Output::Name { parent, name, .. } => {
            let staged = parent.stage(access).map_err(failed)?;
            write(&staged.file)?;
            staged.publish(&parent, &name).map_err(failed)
        }
    }
}
