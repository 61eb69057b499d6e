//! Running processes, as `/proc` shows them.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use rustix::time::ClockId;

use crate::os::{FileId, id_at};
use crate::util::limits::ANCESTORS;

/// The root folder that a running process sees.
pub fn process_root(pid: u32) -> Option<PathBuf> {
    Some(PathBuf::from(format!("/proc/{pid}/root"))).filter(|root| root.is_dir())
}

/// The last number on a line of `/proc/PID/status`.
fn status_number(pid: u32, field: &str) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| line.strip_prefix(field))?
        .split_whitespace()
        .last()?
        .parse()
        .ok()
}

/// The PID that a running process has in its own namespace.
pub fn inner_pid(pid: u32) -> Option<u32> {
    status_number(pid, "NSpid:")
}

pub fn parent_pid(pid: u32) -> Option<u32> {
    status_number(pid, "PPid:")
}

/// The user whose files a running process makes.
pub fn process_user(pid: u32) -> Option<u32> {
    status_number(pid, "Uid:")
}

pub fn child_pids(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse).collect()
}

/// Whether a process was forked, has run no exec since, and has `file` open.
pub fn is_fork_holding(pid: u32, file: FileId) -> bool {
    const FORKED_WITHOUT_EXEC: u64 = 0x40;
    let flags = stat_fields(pid).and_then(|fields| fields.split(' ').nth(6)?.parse::<u64>().ok());
    let descriptors = || fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    flags.is_some_and(|flags| flags & FORKED_WITHOUT_EXEC != 0)
        && descriptors().any(|descriptor| id_at(&descriptor.path()) == Some(file))
}

/// The fields of `/proc/PID/stat` that follow the name, which can hold anything.
fn stat_fields(pid: u32) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    Some(str::from_utf8(&stat[memchr::memrchr(b')', &stat)? + 1..]).ok()?.trim().to_owned())
}

/// The ELF machine of the program that a process runs, which can be a 32-bit one.
pub fn process_machine(pid: u32) -> Option<u16> {
    let mut start = [0; 20];
    File::open(format!("/proc/{pid}/exe")).ok()?.read_exact_at(&mut start, 0).ok()?;
    start.starts_with(b"\x7fELF").then(|| u16::from_ne_bytes([start[18], start[19]]))
}

/// When a process started, which tells it from a later one with its PID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StartTime {
    ticks_since_boot: u64,
}

impl StartTime {
    /// `None` once the process has exited, even if its parent has yet to wait for it.
    pub fn of(pid: u32) -> Option<Self> {
        let fields = stat_fields(pid)?;
        let fields: Vec<_> = fields.split(' ').collect();
        let state = *fields.first()?;
        let threads = *fields.get(17)?;
        let ticks = fields.get(19)?;
        let has_exited = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
        (!has_exited).then_some(Self { ticks_since_boot: ticks.parse().ok()? })
    }

    pub fn time(self) -> SystemTime {
        let uptime =
            Duration::try_from(rustix::time::clock_gettime(ClockId::Boottime)).unwrap_or_default();
        let born = Duration::from_millis(
            self.ticks_since_boot * 1000 / rustix::param::clock_ticks_per_second(),
        );
        SystemTime::now() - uptime.saturating_sub(born)
    }
}

/// Keeps the descendants of this process its descendants when their parents exit.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// A file whose offsets are the addresses of a running process.
pub fn process_memory(pid: u32) -> io::Result<File> {
    File::open(format!("/proc/{pid}/mem"))
}

/// Which setting stops this process from reading the memory of `pid`.
pub fn ptrace_advice(pid: u32) -> String {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let user = rustix::process::geteuid().as_raw();
    let mut ancestors = std::iter::successors(Some(pid), |&pid| parent_pid(pid)).take(ANCESTORS);
    let is_child = ancestors.any(|ancestor| ancestor == std::process::id());
    match (process_user(pid), scope.trim()) {
        (Some(owner), _) if owner != user && user != 0 => {
            format!("it belongs to user {owner}, so run as that user or with CAP_SYS_PTRACE")
        }
        (_, "1") if !is_child => {
            "kernel.yama.ptrace_scope is 1, which allows only one's own children, \
            so use `capture -- COMMAND` or set it to 0"
                .to_owned()
        }
        (_, scope @ ("2" | "3")) => {
            format!("kernel.yama.ptrace_scope is {scope}, and must be 0 or 1")
        }
        _ => {
            "it is not dumpable (set-user-ID, an unreadable binary, PR_SET_DUMPABLE) or a security \
            module forbids ptrace, so run with CAP_SYS_PTRACE"
                .to_owned()
        }
    }
}
