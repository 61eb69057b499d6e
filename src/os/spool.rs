//! Disk space for a stream that has to be held whole.

use std::env;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::api::{Error, Result};

/// A private file without a name.
pub struct Spool {
    pub file: File,
    pub folder: PathBuf,
}

impl Spool {
    /// What moves the spool to another folder.
    pub const SETTING: &str = "TMPDIR";

    pub fn new() -> Result<Self> {
        // /tmp is often held in memory, and /var/tmp is not.
        let on_disk =
            env::var_os(Self::SETTING).is_none().then(|| Self::new_in(Path::new("/var/tmp")).ok());
        on_disk.flatten().map_or_else(|| Self::new_in(&env::temp_dir()), Ok)
    }

    fn new_in(folder: &Path) -> Result<Self> {
        let failed = |error| Error::writing(folder, error, Self::SETTING);
        let file = tempfile::tempfile_in(folder).map_err(failed)?;
        file.set_permissions(Permissions::from_mode(0o600)).map_err(failed)?;
        Ok(Self { file, folder: folder.to_owned() })
    }
}
