//! Matches files to processes. The evidence is a marker, else a PID, else the addresses alone.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::find::Finder;
use super::score::Score;
use crate::api::{Code, Result, Warning};
use crate::model::{LifeId, Pid, Time};
use crate::os::FileId;
use crate::read::jit_file::{Format, JitFile, Parsed};
use crate::read::recording::{Life, Processes};
use crate::util::shown;

/// Processes below this PID on a host are the kernel's and early boot's, so a runtime that
/// had one ran in a PID namespace.
pub const FIRST_HOST_PID: Pid = Pid(300);

pub struct Match {
    pub parsed: Parsed,
    pub score: Score,
    pub marked_at: Option<Time>,
}

/// What the search has to tell.
#[derive(Default)]
pub struct Log {
    /// Each with the life that it is about.
    pub warnings: Vec<(LifeId, Warning)>,
    pub notes: Vec<String>,
    pub looked_for: Vec<(LifeId, PathBuf)>,
}

/// A file whose PID may be that of a namespace.
pub struct Foreign {
    pub path: PathBuf,
    pub format: Format,
    pub pid: Pid,
}

pub struct Matcher<'run> {
    pub finder: &'run Finder<'run>,
    pub processes: &'run Processes,
    pub matches: Vec<Match>,
    pub early_parents: FxHashMap<LifeId, LifeId>,
    pub log: Log,
    /// The lives that have a source.
    pub matched: FxHashSet<LifeId>,
    /// The files that are not to be looked at again.
    pub tried: FxHashSet<FileId>,
    /// Why files with a process's PID were not used for it.
    refusals: Vec<(LifeId, Warning)>,
}

impl<'run> Matcher<'run> {
    pub fn new(finder: &'run Finder, log: Log) -> Self {
        Self {
            finder,
            processes: &finder.recording.processes,
            matches: Vec::new(),
            early_parents: FxHashMap::default(),
            log,
            matched: FxHashSet::default(),
            tried: FxHashSet::default(),
            refusals: Vec::new(),
        }
    }

    pub fn accept(&mut self, parsed: Parsed, score: Score, marked_at: Option<Time>) {
        self.matched.insert(score.life);
        self.tried.insert(parsed.file.bytes.id());
        self.matches.push(Match { parsed, score, marked_at });
    }

    pub fn note_search(&mut self, life: LifeId, recorded: &Path) {
        self.log
            .looked_for
            .extend(self.finder.search_paths(recorded).into_iter().map(|path| (life, path)));
    }

    /// Scores a file that bears the PID of `last`, that PID's latest life.
    pub fn score_by_pid(
        &mut self,
        read: Result<Parsed, Warning>,
        last: LifeId,
    ) -> Option<(Parsed, Score)> {
        let lives = self.processes.lives_of(self.processes.lives[last].pid);
        let scored =
            read.and_then(|parsed| match Score::best(&parsed, lives, self.finder.recording) {
                Ok(score) => Ok((parsed, score)),
                Err(reason) => Err(self.stale(&parsed.file, last, reason)),
            });
        scored.map_err(|refusal| self.refusals.push((last, refusal))).ok()
    }

    /// Gives each file to the one process without a source whose JIT memory holds most of it. That
    /// is a guess unless the PID, or a marker that `is_marked` knows, shows a namespace.
    pub fn match_by_address(
        &mut self,
        files: Vec<Foreign>,
        is_marked: impl Fn(LifeId, Pid) -> bool,
    ) {
        let has_jit = |life: &Life| life.memory.has_jit_memory && !life.is_injected;
        let lives = self.processes.lives.indices().filter(|&id| has_jit(&self.processes.lives[id]));
        let mut unmatched: Vec<LifeId> = lives.filter(|id| !self.matched.contains(id)).collect();
        for Foreign { path, format, pid } in files {
            let parsed =
                (!unmatched.is_empty()).then(|| self.finder.read(&path, format).ok()).flatten();
            let score = parsed
                .as_ref()
                .and_then(|parsed| Score::by_address(parsed, &unmatched, self.finder.recording));
            let Some((parsed, score)) = parsed.zip(score) else {
                self.log
                    .notes
                    .push(format!("{}: not used, as it matches no recorded process", shown(&path)));
                continue;
            };
            let process = &self.processes.lives[score.life];
            let cause = format!("names PID {pid}, and was matched to {process} by its addresses");
            if is_marked(score.life, pid) || pid < FIRST_HOST_PID {
                self.log.notes.push(format!("{}: {cause}", shown(&path)));
            } else {
                let advice = "move it away if another process wrote it";
                self.log.warnings.push((
                    score.life,
                    Warning::about(Code::SOURCE_GUESSED, &path, &cause, advice),
                ));
            }
            unmatched.retain(|&life| life != score.life);
            self.accept(parsed, score, None);
        }
    }

    /// A refused file is worth a warning only if a process that `has_jit` is left without a source.
    pub fn report_refusals(&mut self, has_jit: impl Fn(LifeId) -> bool) {
        for (life, refusal) in self.refusals.drain(..) {
            if has_jit(life) && !self.matched.contains(&life) {
                self.log.warnings.push((life, refusal));
            } else {
                self.log.notes.push(refusal.message);
            }
        }
    }

    pub fn stale(&self, file: &JitFile, life: LifeId, reason: &str) -> Warning {
        let process = &self.processes.lives[life];
        let code = if file.format == Format::PerfMap { Code::MAP_STALE } else { Code::DUMP_STALE };
        let cause = format!("not used for {process}, as it is from another run: {reason}");
        Warning::about(code, file.path(), &cause, "pass the right one's folder with --jit-dir")
    }
}
