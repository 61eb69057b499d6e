//! Matches files to processes. The evidence is a marker, else a PID, else the addresses alone.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::find::{Finder, name_of, number_in_name};
use super::score::Score;
use super::shortlist::Shortlist;
use crate::api::{Code, Result, Warning};
use crate::model::{ImageId, Pid, Time};
use crate::os::{FileId, Mapped};
use crate::read::jit_file::{Format, JitFile, Parsed};
use crate::read::recording::{ProcessImage, Processes};
use crate::util::shown;

/// Processes below this PID on a host are the kernel's and early boot's, so a runtime that
/// had one ran in a PID namespace.
pub const FIRST_HOST_PID: Pid = Pid(300);

pub struct Match {
    pub parsed: Parsed,
    pub score: Score,
    pub marked_at: Option<Time>,
    /// The images that had it mapped when the recording began.
    pub early_mappers: Vec<ImageId>,
    /// For a map, the log of the same name beside it.
    pub code_log: Option<Mapped>,
}

/// What the search has to tell.
#[derive(Default)]
pub struct Log {
    /// Each with the image that it is about.
    pub warnings: Vec<(ImageId, Warning)>,
    pub notes: Vec<String>,
    pub looked_for: Vec<(ImageId, PathBuf)>,
}

/// A file whose PID may be that of a namespace.
pub struct Foreign {
    pub path: PathBuf,
    pub format: Format,
    pub pid: Option<Pid>,
}

pub struct Matcher<'run> {
    pub finder: &'run Finder<'run>,
    pub processes: &'run Processes,
    pub matches: Vec<Match>,
    pub log: Log,
    /// The images that have a JIT file.
    pub matched: FxHashSet<ImageId>,
    /// The files that are not to be looked at again.
    pub tried: FxHashSet<FileId>,
    /// Why files with a process's PID were not used for it.
    refusals: Vec<(ImageId, Warning)>,
}

impl<'run> Matcher<'run> {
    pub fn new(finder: &'run Finder, log: Log) -> Self {
        Self {
            finder,
            processes: &finder.recording.processes,
            matches: Vec::new(),
            log,
            matched: FxHashSet::default(),
            tried: FxHashSet::default(),
            refusals: Vec::new(),
        }
    }

    /// Takes a file that no marker leads to.
    pub fn accept(&mut self, parsed: Parsed, score: Score) {
        let mut code_log = None;
        if parsed.file.format == Format::PerfMap {
            code_log = self.finder.open(&parsed.file.path().with_extension("log")).ok();
        }
        self.add(Match { parsed, score, marked_at: None, early_mappers: Vec::new(), code_log });
    }

    pub fn add(&mut self, found: Match) {
        let Match { parsed, score, .. } = &found;
        if score.is_newer {
            let process = &self.processes.images[score.image];
            let cause =
                format!("was written after {process} had ended, so it is a copy or a later run's");
            let advice = "move it away if it is a later run's, and copy such files with `cp -p`";
            let warning = Warning::about(Code::SOURCE_GUESSED, parsed.file.path(), &cause, advice);
            self.log.warnings.push((score.image, warning));
        }
        self.matched.insert(score.image);
        self.matched.extend(&found.early_mappers);
        self.tried.insert(parsed.file.bytes.id());
        self.matches.push(found);
    }

    pub fn note_search(&mut self, image: ImageId, recorded: &Path) {
        self.log
            .looked_for
            .extend(self.finder.search_paths(recorded).into_iter().map(|path| (image, path)));
    }

    /// Scores a file that bears the PID of `last`, that PID's latest image.
    pub fn score_by_pid(&mut self, read: &Result<Parsed, Warning>, last: ImageId) -> Option<Score> {
        let images = self.processes.images_of(self.processes.images[last].pid);
        let scored = read.as_ref().map_err(Warning::clone).and_then(|parsed| {
            Score::best(parsed, images, self.finder.recording)
                .map_err(|reason| self.stale(&parsed.file, last, reason))
        });
        scored.map_err(|refusal| self.refusals.push((last, refusal))).ok()
    }

    /// The images with JIT memory of their own, and no JIT file so far.
    pub fn unmatched(&self) -> Vec<ImageId> {
        let has_jit = |image: &ProcessImage| image.memory.has_jit_memory && !image.is_injected;
        let images =
            self.processes.images.indices().filter(|&id| has_jit(&self.processes.images[id]));
        images.filter(|id| !self.matched.contains(id)).collect()
    }

    /// Gives each file to the one process without a JIT file whose JIT memory holds most of it. That
    /// is a guess unless the PID, or a marker that `is_marked` knows, shows a namespace.
    pub fn match_by_address(
        &mut self,
        files: Vec<Foreign>,
        is_marked: impl Fn(ImageId, Pid) -> bool,
    ) {
        if files.is_empty() {
            return;
        }
        let unmatched = self.unmatched();
        let read = |file: &Foreign| {
            (!unmatched.is_empty()).then(|| self.finder.read(&file.path, file.format).ok())?
        };
        let parsed: Vec<Option<Parsed>> = files.par_iter().map(read).collect();
        let shortlist = Shortlist::new(
            parsed.iter().enumerate().filter_map(|(number, file)| Some((number, file.as_ref()?))),
        );
        let mut candidates = vec![Vec::new(); files.len()];
        for &image in &unmatched {
            shortlist
                .in_memory_of(self.processes, image)
                .into_iter()
                .for_each(|file| candidates[file].push(image));
        }
        for ((Foreign { path, pid, .. }, parsed), mut images) in
            files.into_iter().zip(parsed).zip(candidates)
        {
            images.retain(|image| !self.matched.contains(image));
            let score = parsed
                .as_ref()
                .and_then(|parsed| Score::by_address(parsed, &images, self.finder.recording));
            let Some((parsed, score)) = parsed.zip(score) else {
                self.log
                    .notes
                    .push(format!("{}: not used, as it matches no recorded process", shown(&path)));
                continue;
            };
            let process = &self.processes.images[score.image];
            let named = pid.map_or_else(|| "no PID".to_owned(), |pid| format!("PID {pid}"));
            let cause = format!("names {named}, and was matched to {process} by its addresses");
            let is_explained = |pid| is_marked(score.image, pid) || pid < FIRST_HOST_PID;
            if pid.is_some_and(is_explained) || number_in_name(name_of(&path)) == Some(process.pid)
            {
                self.log.notes.push(format!("{}: {cause}", shown(&path)));
            } else {
                let advice = "move it away if another process wrote it";
                self.log.warnings.push((
                    score.image,
                    Warning::about(Code::SOURCE_GUESSED, &path, &cause, advice),
                ));
            }
            self.accept(parsed, score);
        }
    }

    /// A refused file is worth a warning only if a process that `has_jit` is left without a JIT file.
    pub fn report_refusals(&mut self, has_jit: impl Fn(ImageId) -> bool) {
        for (image, refusal) in self.refusals.drain(..) {
            if has_jit(image) && !self.matched.contains(&image) {
                self.log.warnings.push((image, refusal));
            } else {
                self.log.notes.push(refusal.message);
            }
        }
    }

    pub fn stale(&self, file: &JitFile, image: ImageId, reason: &str) -> Warning {
        let process = &self.processes.images[image];
        let code = if file.format == Format::PerfMap { Code::MAP_STALE } else { Code::DUMP_STALE };
        let cause = format!("not used for {process}, as it is from another run: {reason}");
        Warning::about(code, file.path(), &cause, "pass the right one's folder with --jit-dir")
    }
}
