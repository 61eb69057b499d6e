//! What is at the other end of a standard stream.

use std::io::Read;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::{fs, io, process};

use super::{child_pids, parent_pid};
use crate::os::{FileId, id_at};

/// Up to `most` of the bytes that wait in a pipe, which stay there.
pub fn peek_pipe(pipe: BorrowedFd, most: usize) -> io::Result<Vec<u8>> {
    let (reader, writer) = io::pipe()?;
    // SAFETY: the call takes only descriptors, which are open.
    let count =
        unsafe { libc::tee(pipe.as_raw_fd(), writer.as_raw_fd(), most, libc::SPLICE_F_NONBLOCK) };
    let count = u64::try_from(count).map_err(|_| io::Error::last_os_error())?;
    let mut bytes = Vec::new();
    reader.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether another child of this process's parent can write to `pipe`, as in a shell's pipeline.
pub fn has_sibling_writer(pipe: FileId) -> bool {
    const OWNER_WRITES: u32 = 0o200;
    siblings().any(|pid| {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        // The mode of the link is that in which the descriptor was opened.
        let mut written = descriptors
            .filter(|link| link.metadata().is_ok_and(|link| link.mode() & OWNER_WRITES != 0));
        written.any(|link| id_at(&link.path()) == Some(pipe))
    })
}

/// Whether another child of this process's parent is perf, with `pipe` as its standard input.
pub fn has_sibling_perf_reading(pipe: FileId) -> bool {
    siblings().any(|pid| {
        id_at(format!("/proc/{pid}/fd/0").as_ref()) == Some(pipe)
            && fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name.starts_with(b"perf"))
    })
}

fn siblings() -> impl Iterator<Item = u32> {
    let children = parent_pid(process::id()).into_iter().flat_map(child_pids);
    children.filter(|&pid| pid != process::id())
}
