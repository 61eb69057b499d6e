//! Drives `programs/capture_subject.c`, and reads the dumps that capture makes of it with an independent reader.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use linux_perf_data::jitdump::{JitDumpReader, JitDumpRecord};

use crate::support::*;

/// A folder that holds the program `subject`, or a skip.
pub fn with_subject() -> Scratch {
    let scratch = Scratch::new();
    let source = checkout("tests/programs/capture_subject.c");
    output_of(scratch.program(tool("gcc")).arg(source).args(["-o", "subject"]));
    scratch
}

/// Removes a process's map from `/tmp` when dropped.
pub struct Map(pub PathBuf);

impl Map {
    pub fn of(pid: u32) -> Self {
        Self(format!("/tmp/perf-{pid}.map").into())
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

pub struct Subject {
    /// As the subject sees it.
    pub pid: u32,
    /// The process that was started, which is the subject or an ancestor.
    pub started: Child,
    answers: BufReader<ChildStdout>,
}

impl Subject {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut started = command.spawn().unwrap();
        let answers = BufReader::new(started.stdout.take().unwrap());
        let mut subject = Self { pid: 0, started, answers };
        subject.pid = subject.answer().parse().unwrap();
        subject
    }

    pub fn captured(scratch: &Scratch) -> (Self, Map) {
        let subject = Self::start(scratch.command().args(["capture", "--", "./subject"]));
        let map = Map::of(subject.pid);
        (subject, map)
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        line.trim().to_owned()
    }

    pub fn tell(&mut self, order: &str) -> &mut Self {
        writeln!(self.started.stdin.as_ref().unwrap(), "{order}").unwrap();
        assert_eq!(self.answer(), "done", "{order}");
        self
    }

    pub fn dump(&self, scratch: &Scratch) -> PathBuf {
        scratch.path(format!("jit-{}.dump", self.pid))
    }

    /// Waits, with the subject still running, until there is something on standard error.
    pub fn await_warning(&self) {
        let stderr = self.started.stderr.as_ref().unwrap();
        eventually(|| rustix::io::ioctl_fionread(stderr).ok().filter(|&unread| unread > 0));
    }

    /// Lets it exit, and returns all that was printed to standard error.
    pub fn finish(self) -> String {
        let output = self.started.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{}: {stderr}", output.status);
        stderr
    }
}

#[derive(Debug)]
pub struct Load {
    pub pid: u32,
    pub time: u64,
    pub start: u64,
    pub size: u64,
    pub name: String,
    pub code: Vec<u8>,
}

pub fn loads(dump: &Path) -> Vec<Load> {
    let Some(mut reader) = File::open(dump).ok().and_then(|file| JitDumpReader::new(file).ok())
    else {
        return Vec::new();
    };
    let mut loads = Vec::new();
    while let Some(record) = reader.next_record().unwrap() {
        // The reader refuses a load without code, so loads are taken apart here.
        if record.record_type.0 != 0 {
            assert!(!matches!(record.parse().unwrap(), JitDumpRecord::Other(_)));
            continue;
        }
        let body = record.body.as_slice();
        let word = |at: usize| u64::from_ne_bytes(body[at..at + 8].try_into().unwrap());
        let name = body[40..].split(|&byte| byte == 0).next().unwrap();
        loads.push(Load {
            pid: u32::from_ne_bytes(body[..4].try_into().unwrap()),
            time: record.timestamp,
            start: word(16),
            size: word(24),
            name: String::from_utf8(name.to_vec()).unwrap(),
            code: body[41 + name.len()..].to_vec(),
        });
    }
    loads
}

/// Each load's name and code.
pub fn contents(dump: &Path) -> Vec<(String, Vec<u8>)> {
    loads(dump).into_iter().map(|load| (load.name, load.code)).collect()
}

/// The deadline only keeps a failure from hanging.
#[track_caller]
pub fn eventually<T>(mut found: impl FnMut() -> Option<T>) -> T {
    for _ in 0..12_000 {
        if let Some(value) = found() {
            return value;
        }
        sleep(Duration::from_millis(5));
    }
    panic!("waited a minute in vain");
}

#[track_caller]
pub fn await_load(dump: &Path, name: &str) {
    eventually(|| loads(dump).into_iter().find(|load| load.name == name));
}
