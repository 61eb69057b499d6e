//! Watches the folder of perf maps, and decides which of them to follow.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::Captured;
use super::dump;
use super::dump::DumpFolder;
use super::follower::Follower;
use super::process_tree::ProcessTree;
use super::tail::{Bookmark, Tail};
use crate::api::{Code, Error, ErrorKind, Result, Warning};
use crate::format::perf_map;
use crate::os;
use crate::os::signals::SignalQueue;
use crate::os::{FileId, FolderWatch};

/// How often to look for processes that have exited, and for writes that no event told of.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often to note that a map has not grown. Samples since then can be ambiguous when it does.
const QUIET_INTERVAL: Duration = Duration::from_millis(4);
/// Waking a waiter costs the writer more than its write. So for a while after one write, capture
/// does not wait for the next, but looks for it at about the pace at which it would be woken.
const BURST: Duration = Duration::from_millis(2);
const BURST_INTERVAL: Duration = Duration::from_micros(10);

pub struct Maps<'run> {
    folder: PathBuf,
    watch: FolderWatch,
    tree: ProcessTree,
    dumps: DumpFolder,
    followers: HashMap<OsString, Follower<'run>>,
    /// Where the entries of earlier processes end.
    stale: HashMap<OsString, Bookmark>,
    refused: HashSet<FileId>,
    last_poll: Instant,
    last_write: Option<Instant>,
    captured: Captured,
    warn: &'run dyn Fn(Warning),
}

impl<'run> Maps<'run> {
    /// What the folder's maps hold now is taken for another run's, but for those written `since`.
    pub fn new(
        folder: PathBuf,
        since: Option<SystemTime>,
        tree: ProcessTree,
        dumps: DumpFolder,
        warn: &'run dyn Fn(Warning),
    ) -> Result<Self> {
        let stale_end = |name: OsString| {
            let path = folder.join(&name);
            let written =
                fs::symlink_metadata(&path).ok().filter(Metadata::is_file)?.modified().ok()?;
            let file =
                since.is_none_or(|since| written < since).then(|| os::open_regular(&path))?;
            Some((name, Bookmark::at_end(&file.ok()?).ok()?))
        };
        let stale = map_names(&folder).filter_map(stale_end).collect();
        let watch = FolderWatch::new(&folder).map_err(|error| {
            let advice = "check that it is readable, and the limits in /proc/sys/fs/inotify";
            Error::new(ErrorKind::Read, &folder, "cannot be watched", advice).caused_by(error)
        })?;

        Ok(Self {
            folder,
            watch,
            tree,
            dumps,
            followers: HashMap::new(),
            stale,
            refused: HashSet::new(),
            last_poll: Instant::now(),
            last_write: None,
            captured: Captured::default(),
            warn,
        })
    }

    /// Waits for a write, a signal or the next poll, and deals with what is new.
    pub fn step(&mut self, signals: &SignalQueue) {
        if self.last_write.is_some_and(|last| last.elapsed() < BURST) {
            std::thread::sleep(BURST_INTERVAL);
        } else {
            let timeout = if self.followers.is_empty() { POLL_INTERVAL } else { QUIET_INTERVAL };
            self.take_events(timeout, signals);
        }
        self.drain(signals);
        if self.last_poll.elapsed() >= POLL_INTERVAL {
            for follower in self.followers.values_mut() {
                follower.catch_up(&mut self.dumps);
            }
            self.retire(|follower| !follower.is_running());
            self.last_poll = Instant::now();
        }
    }

    /// Deals with what is new, without waiting.
    pub fn drain(&mut self, signals: &SignalQueue) {
        self.take_events(Duration::ZERO, signals);
    }

    pub fn look_at_all(&mut self) {
        map_names(&self.folder).for_each(|name| self.look_at(&name));
    }

    pub fn finish(mut self) -> Captured {
        self.retire(|_| true);
        Captured { dumps: self.dumps.written, ..self.captured }
    }

    fn take_events(&mut self, timeout: Duration, signals: &SignalQueue) {
        let before = dump::now();
        let Some(mut names) = self.watch.wait(timeout, signals) else {
            return self.look_at_all();
        };
        names.sort_unstable();
        names.dedup();
        names.iter().for_each(|name| self.look_at(name));
        self.followers.values_mut().for_each(|follower| follower.was_quiet_at(before));
    }

    fn look_at(&mut self, name: &OsStr) {
        let Some(own_pid) = perf_map::pid_in_name(name.as_bytes()) else { return };
        let path = self.folder.join(name);
        if let Some(follower) = self.followers.get_mut(name) {
            self.last_write = Some(Instant::now());
            follower.catch_up(&mut self.dumps);
        }
        let Ok(found) = fs::symlink_metadata(&path) else { return };
        let id = os::file_id(&found);
        let is_this_file = |follower: &Follower| is_file(&follower.tail.file, id);
        if self.followers.get(name).is_some_and(is_this_file) || self.refused.contains(&id) {
            return;
        }
        let Some(pid) = self.tree.writer_of(name, own_pid, id) else { return };
        let file = match open_map(&path, &found, pid) {
            Ok(file) => file,
            Err(error) => {
                self.refused.insert(id);
                let is_planted = error.kind() == ErrorKind::Refused;
                let code =
                    if is_planted { Code::SOURCE_UNTRUSTED } else { Code::SOURCE_UNREADABLE };
                return (self.warn)(error.into_warning(code));
            }
        };
        self.watch.forget(name);
        // Without a watch, each poll still reads the map.
        let is_watched = self.watch.follow(&file, name).is_ok();
        let tail = Tail::new(file, self.stale.remove(name).unwrap_or_default());
        let follower = match self.followers.remove(name) {
            Some(mut follower) => {
                follower.tail = tail;
                follower
            }
            None => Follower::new(pid, path, tail, self.warn),
        };
        let follower = self.followers.entry(name.to_owned()).or_insert(follower);
        follower.is_watched = is_watched;
        follower.catch_up(&mut self.dumps);
    }

    fn retire(&mut self, is_done: impl Fn(&Follower) -> bool) {
        for (name, mut follower) in self.followers.extract_if(|_, follower| is_done(follower)) {
            follower.finish(&mut self.dumps);
            self.watch.forget(&name);
            self.captured.functions += follower.functions;
            self.captured.without_code += follower.without_code;
            self.stale.extend(Bookmark::at_end(&follower.tail.file).map(|end| (name, end)));
        }
    }
}

fn map_names(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| perf_map::pid_in_name(name.as_bytes()).is_some())
}

fn is_file(file: &File, id: FileId) -> bool {
    file.metadata().is_ok_and(|metadata| os::file_id(&metadata) == id)
}

/// A map says which memory is copied, so one that another user could have planted is not read.
fn open_map(path: &Path, found: &Metadata, pid: u32) -> Result<File> {
    let refuse = |cause: String| {
        Err(Error::new(ErrorKind::Refused, path, &cause, "remove it and run again"))
    };
    if found.is_symlink() {
        return refuse(format!("is a symbolic link, so process {pid} is not followed"));
    }
    if let Some(owner) = os::untrusted_owner(path, found.uid(), os::process_user(pid).unwrap_or(0))
    {
        return refuse(format!(
            "belongs to user {owner}, who does not run process {pid}, so it is not followed"
        ));
    }
    let file = os::open_regular(path)?;
    match is_file(&file, os::file_id(found)) {
        true => Ok(file),
        false => refuse("was replaced while it was being opened".to_owned()),
    }
}
