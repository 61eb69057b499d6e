//! The least that one file per function can cost: creating the files and copying the recording.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

/// The name and size of each ELF file in `folder`, or in a folder of its own there.
pub fn elf_files(folder: &Path) -> Vec<(OsString, u64)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        if entry.file_name().as_encoded_bytes().starts_with(b"jitted-") {
            match entry.metadata().unwrap() {
                status if status.is_dir() => files.extend(elf_files(&entry.path())),
                status => files.push((entry.file_name(), status.len())),
            }
        }
    }
    files.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
    files
}

/// Creates `files`, full of zeros, on all cores, and copies `perf.data`.
pub fn run(folder: &Path, files: &[(OsString, u64)]) {
    let zeros = vec![0; files.iter().map(|(_, size)| *size as usize).max().unwrap_or(0)];
    let (threads, zeros) = (std::thread::available_parallelism().unwrap().get(), &zeros);
    std::thread::scope(|scope| {
        for share in files.chunks(files.len().div_ceil(threads).max(1)) {
            scope.spawn(move || {
                let folder = File::open(folder).unwrap();
                for (name, size) in share {
                    create(&folder, name, &zeros[..*size as usize]);
                }
            });
        }
    });
    fs::copy(folder.join("perf.data"), folder.join("out.data")).unwrap();
}

/// An unnamed file is filled outside the folder's lock, which makes this the fastest way known.
#[cfg(target_os = "linux")]
fn create(folder: &File, name: &OsStr, bytes: &[u8]) {
    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, openat};
    use std::os::fd::AsRawFd;

    let unnamed = openat(folder, c".", OFlags::TMPFILE | OFlags::WRONLY, Mode::from(0o644));
    let mut file = File::from(unnamed.unwrap());
    file.write_all(bytes).unwrap();
    if linkat(&file, c"", folder, name, AtFlags::EMPTY_PATH).is_err() {
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        linkat(CWD, path, folder, name, AtFlags::SYMLINK_FOLLOW).unwrap();
    }
}

#[cfg(not(target_os = "linux"))]
fn create(folder: &File, name: &OsStr, bytes: &[u8]) {
    use rustix::fs::{Mode, OFlags, openat};

    let named = openat(folder, name, OFlags::CREATE | OFlags::WRONLY, Mode::from(0o644));
    File::from(named.unwrap()).write_all(bytes).unwrap();
}
