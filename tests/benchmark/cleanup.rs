//! Gets rid of millions of files without disturbing the runs that follow.

use std::fs;
use std::path::{Path, PathBuf};

/// On a disk that is mounted with `discard`, freeing a block means a wait.
const THREADS: usize = 32;

/// Frees the space of a finished run, but no ELF's inode.
pub fn empty_out(folder: &Path, elves_too: bool) {
    on_many_threads(&entries(folder), |path| {
        if path.extension().is_some_and(|extension| extension == "so") {
            if elves_too {
                fs::File::options().write(true).open(path).unwrap().set_len(0).unwrap();
            }
        } else if path.is_file() {
            fs::remove_file(path).unwrap();
        }
    });
}

/// Goes down to the first folder with many entries, and shares those out.
pub fn remove_contents(folder: &Path) {
    let remove = |path: &Path| drop(fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)));
    let (folders, files): (Vec<_>, Vec<_>) = entries(folder)
        .into_iter()
        .partition(|path| path.extension().is_none() && !path.is_symlink() && path.is_dir());
    on_many_threads(&files, remove);
    if folders.len() < THREADS {
        folders.iter().for_each(|folder| remove_contents(folder));
    } else {
        on_many_threads(&folders, remove);
    }
}

pub fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn on_many_threads(paths: &[PathBuf], visit: impl Fn(&Path) + Sync) {
    std::thread::scope(|scope| {
        for share in paths.chunks(paths.len().div_ceil(THREADS).max(1)) {
            scope.spawn(|| share.iter().for_each(|path| visit(path)));
        }
    });
}
