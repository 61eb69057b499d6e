//! Finds the JVM agent that is built with perf.

use std::fs;
use std::path::{Path, PathBuf};

use super::words::locate;
use crate::api::{Error, Result};
use crate::os::open_regular;
use crate::runtime::JVM_AGENT;

pub enum Agent {
    /// One that is installed, if any is.
    Any,
    At(PathBuf),
    None,
}

impl Agent {
    /// Its absolute path, as the JVM can be started in any folder.
    pub(super) fn find(&self, perf: &Path) -> Result<Option<PathBuf>> {
        match self {
            Self::Any => {
                let candidates = folders(perf).into_iter().map(|folder| folder.join(JVM_AGENT));
                Ok(candidates.flat_map(fs::canonicalize).find(|path| open_regular(path).is_ok()))
            }
            Self::At(path) => {
                open_regular(path)?;
                fs::canonicalize(path).map(Some).map_err(|error| Error::reading(path, error))
            }
            Self::None => Ok(None),
        }
    }
}

/// Where perf's build leaves it, where its `make install` puts it, and where distributions do.
fn folders(perf: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    let perf = locate(perf.as_os_str()).and_then(|path| fs::canonicalize(path).ok());
    if let Some(beside) = perf.as_deref().and_then(Path::parent) {
        folders.extend([beside.to_owned(), beside.join("../lib64"), beside.join("../lib")]);
    }
    if let Ok(kernel) = fs::read_to_string("/proc/sys/kernel/osrelease") {
        folders.push(Path::new("/usr/lib/linux-tools").join(kernel.trim()));
    }
    folders
        .extend(["/usr/local/lib64", "/usr/local/lib", "/usr/lib64", "/usr/lib"].map(Into::into));
    folders
}
