//! Follows one process: pairs each new entry of its map with the code that it describes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::dump;
use super::dump::{Dump, DumpFolder};
use super::process_tree::ProcessTree;
use super::queue::{Pending, Queue};
use super::tail::Tail;
use crate::api::{Code, Error, Result, Warning};
use crate::format::perf_map;
use crate::model::Target;
use crate::os;
use crate::os::StartTime;
use crate::util::limits::{CODE_BYTES, NAME_BYTES};
use crate::util::{counted, printable};

/// How much code is copied before the map is looked at again.
const ROUND_BYTES: u64 = 1 << 20;
/// A larger entry describes a whole region rather than a function, and keeps only its name.
const COPIED_BYTES: u64 = 64 << 20;
const FORK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Follower<'run> {
    map: PathBuf,
    pub tail: Tail,
    /// Whether each write to the map makes an event.
    pub is_watched: bool,
    /// All that the map held at this time has been read.
    complete_at: u64,
    pub functions: u64,
    pub without_code: u64,
    pid: u32,
    start_time: Option<StartTime>,
    queue: Queue,
    dump: Option<Dump>,
    bad_lines: u64,
    first_bad_line: String,
    looked_for_forks: Option<Instant>,
    has_fork: bool,
    was_refused: bool,
    has_failed: bool,
    warn: &'run dyn Fn(Warning),
}

impl<'run> Follower<'run> {
    pub fn new(pid: u32, map: PathBuf, tail: Tail, warn: &'run dyn Fn(Warning)) -> Self {
        let start_time = StartTime::of(pid);
        Self {
            map,
            tail,
            is_watched: false,
            complete_at: start_time.and_then(|start| dump::time_of(start.time())).unwrap_or(0),
            functions: 0,
            without_code: 0,
            pid,
            start_time,
            queue: Queue::new(),
            dump: None,
            bad_lines: 0,
            first_bad_line: String::new(),
            looked_for_forks: None,
            has_fork: false,
            was_refused: false,
            has_failed: false,
            warn,
        }
    }

    pub fn is_running(&self) -> bool {
        self.start_time.is_some() && StartTime::of(self.pid) == self.start_time
    }

    /// Writes out the entries that the map holds now.
    pub fn catch_up(&mut self, dumps: &mut DumpFolder) {
        if !self.has_failed {
            let result = self.read_entries().and_then(|()| self.write_entries(dumps, true));
            self.check(result);
        }
    }

    /// Takes note that no event of a write was waiting at `time`.
    pub fn was_quiet_at(&mut self, time: u64) {
        if self.is_watched {
            self.complete_at = self.complete_at.max(time);
        }
    }

    /// Whether a fork has the map open, and so may have written its latest entries. A recording
    /// shows exactly the forks that it covers, so this look is for the others, and can be rare.
    fn is_shared(&mut self) -> bool {
        if self.looked_for_forks.is_none_or(|last| last.elapsed() >= FORK_INTERVAL) {
            let map = self.tail.file.metadata().ok().map(|map| os::file_id(&map));
            self.has_fork =
                map.is_some_and(|map| ProcessTree::below(self.pid).has_fork_holding(map));
            self.looked_for_forks = Some(Instant::now());
        }
        self.has_fork
    }

    pub fn finish(&mut self, dumps: &mut DumpFolder) {
        self.catch_up(dumps);
        if !self.has_failed {
            let result = self.write_entries(dumps, false);
            let result = result.and_then(|()| self.dump.take().map_or(Ok(()), Dump::close));
            self.check(result);
        }
        if self.bad_lines > 0 {
            let count = counted(self.bad_lines, "line");
            let first = &self.first_bad_line;
            let cause = format!(
                "left out {count} without a usable start, size and name, the first being \"{first}\""
            );
            let advice = "`jitinject inspect` lists the faults of a map";
            (self.warn)(Warning::about(Code::MAP_BAD_LINES, &self.map, &cause, advice));
        }
    }

    fn check(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.has_failed = true;
            let cause = format!("process {} is no longer followed", self.pid);
            (self.warn)(Warning::new(Code::DUMP_TRUNCATED, &cause, &error.to_string()));
        }
    }

    fn read_entries(&mut self) -> Result<()> {
        let is_usable = |entry: &perf_map::Entry| {
            (1..=CODE_BYTES).contains(&entry.size)
                && entry.start.checked_add(entry.size).is_some()
                && entry.name.len() <= NAME_BYTES
        };
        let absent_at = std::mem::replace(&mut self.complete_at, dump::now());
        let mut ends_in_entry = false;
        let read = self.tail.read(|text| {
            let time = dump::now();
            for line in perf_map::lines(text) {
                if let Some(perf_map::Entry { start, size, name }) = line.entry.filter(is_usable) {
                    let name =
                        name.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect();
                    self.queue.push(Pending {
                        absent_at,
                        time,
                        start,
                        size,
                        name,
                        is_replaced: false,
                    });
                    ends_in_entry = true;
                    continue;
                }
                if self.bad_lines == 0 {
                    self.first_bad_line = printable(&line.text[..line.text.len().min(60)]);
                }
                self.bad_lines += 1;
                ends_in_entry = false;
            }
        });
        let written = read.map_err(|error| Error::reading(&self.map, error))?;
        if ends_in_entry
            && let Some(last) = self.queue.entries.back_mut()
            && let Some(written) = written.and_then(dump::time_of)
        {
            last.absent_at = written.min(last.time).max(absent_at);
        }
        Ok(())
    }

    /// Writes what is queued now. Entries that come meanwhile wait, so that no process starves
    /// the others.
    fn write_entries(&mut self, dumps: &mut DumpFolder, expect_more: bool) -> Result<()> {
        let mut remaining = self.queue.entries.len();
        // Opened anew each time, since an exec leaves the old one reading nothing.
        let memory = if remaining > 0 { self.open_memory() } else { None };
        while remaining > 0 {
            let mut codes = Vec::new();
            let mut bytes = 0;
            for entry in self.queue.entries.iter().take(remaining) {
                let code = memory.as_ref().and_then(|memory| copy_code(memory, entry));
                bytes += code.as_ref().map_or(0, Vec::len) as u64;
                codes.push(code);
                if bytes >= ROUND_BYTES {
                    break;
                }
            }
            remaining -= codes.len();
            // Code that was replaced just before it was copied shows only in a later entry.
            if expect_more {
                self.read_entries()?;
            }
            self.write_round(codes, dumps)?;
        }
        Ok(())
    }

    fn write_round(&mut self, codes: Vec<Option<Vec<u8>>>, dumps: &mut DumpFolder) -> Result<()> {
        let mut dump = match self.dump.take() {
            Some(dump) => dump,
            None => self.start_dump(dumps)?,
        };
        let is_shared = self.is_shared();
        for (code, entry) in codes.into_iter().zip(std::iter::from_fn(|| self.queue.pop())) {
            let mut code = if entry.is_replaced { Vec::new() } else { code.unwrap_or_default() };
            code.truncate(entry.size as usize);
            dump.add(&entry, &code, is_shared);
            self.functions += 1;
            self.without_code += u64::from(code.is_empty());
        }
        self.dump.insert(dump).flush()
    }

    fn start_dump(&self, dumps: &mut DumpFolder) -> Result<Dump> {
        let machine = os::process_machine(self.pid).unwrap_or_else(Target::native_machine);
        let time = self.queue.entries.front().map_or_else(dump::now, |entry| entry.time);
        let dump = dumps.create(self.pid, machine, time)?;
        if let Err(error) = &dump.marker {
            let cause =
                format!("cannot be mapped ({error}), so the recording will not say where it is");
            let advice = "keep it beside the recording, or name its folder with --jit-dir";
            (self.warn)(Warning::about(Code::DUMP_MISSING, &dump.path, &cause, advice));
        }
        Ok(dump)
    }

    fn open_memory(&mut self) -> Option<File> {
        let memory = os::process_memory(self.pid);
        // Checked after opening, so that the memory cannot be that of a later process with this PID.
        if !self.is_running() {
            return None;
        }
        if let Err(error) = &memory
            && error.kind() == io::ErrorKind::PermissionDenied
            && !std::mem::replace(&mut self.was_refused, true)
        {
            let pid = self.pid;
            let cause = format!(
                "the memory of process {pid} may not be read, so its functions get names but no code"
            );
            (self.warn)(Warning::new(Code::CODE_UNREAD, &cause, &os::ptrace_advice(pid)));
        }
        memory.ok()
    }
}

fn copy_code(memory: &File, entry: &Pending) -> Option<Vec<u8>> {
    if entry.is_replaced || entry.size > COPIED_BYTES {
        return None;
    }
    let mut code = vec![0; entry.size as usize];
    memory.read_exact_at(&mut code, entry.start).ok()?;
    // Memory that was given back to the system, or mapped afresh, reads as zeros.
    code.iter().any(|&byte| byte != 0).then_some(code)
}
