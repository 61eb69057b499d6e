//! Which processes are followed: one process and all that descend from it.

use std::ffi::OsStr;
use std::{fs, iter};

use crate::os;
use crate::os::FileId;
use crate::util::limits::ANCESTORS;

pub struct ProcessTree {
    head: u32,
}

impl ProcessTree {
    pub fn below(head: u32) -> Self {
        Self { head }
    }

    /// The member that knows itself as `own_pid` and finds the file `map` at `/tmp/NAME`.
    /// In a PID namespace of its own, it has another PID here.
    pub fn writer_of(&self, name: &OsStr, own_pid: u32, map: FileId) -> Option<u32> {
        let is_writer = |&pid: &u32| {
            let seen =
                os::process_root(pid).map(|root| fs::symlink_metadata(root.join("tmp").join(name)));
            // The root of a process that has exited, or may not be read, is hidden.
            let sees_map = seen.is_none_or(|seen| seen.is_ok_and(|seen| os::file_id(&seen) == map));
            os::inner_pid(pid).unwrap_or(pid) == own_pid && sees_map
        };
        let by_number = Some(own_pid).filter(|&pid| self.includes(pid)).filter(is_writer);
        by_number.or_else(|| self.members().find(is_writer))
    }

    /// Whether a descendant inherited `map` open at a fork, and so can add its own code to it.
    pub fn has_fork_holding(&self, map: FileId) -> bool {
        self.members().skip(1).any(|pid| os::is_fork_holding(pid, map))
    }

    fn includes(&self, pid: u32) -> bool {
        iter::successors(Some(pid), |&pid| os::parent_pid(pid))
            .take(ANCESTORS)
            .any(|pid| pid == self.head)
    }

    fn members(&self) -> impl Iterator<Item = u32> {
        let mut waiting = vec![self.head];
        iter::from_fn(move || waiting.pop().inspect(|&pid| waiting.extend(os::child_pids(pid))))
    }
}
