//! The one door to the operating system: all `unsafe` code and all that differs between hosts.
#![allow(unsafe_code)]

mod access;
mod mapped;
pub mod signals;
mod staged;
mod truncation;

#[cfg(target_os = "linux")]
#[path = "linux.rs"]
mod system;
#[cfg(not(target_os = "linux"))]
#[path = "portable.rs"]
mod system;

pub use access::{Access, FileId, file_id, untrusted_owner};
pub use mapped::{Mapped, open_regular};
pub use staged::{Folder, Staged, StagedFolder, folder_of};
pub use system::{
    FolderWatch, Marker, adopt_orphans, inner_pid, parent_pid, process_memory, process_root,
    ptrace_advice,
};
