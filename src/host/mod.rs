//! The one door to the operating system: all `unsafe` code and all that differs between hosts.
#![allow(unsafe_code)]

mod access;
mod copy;
mod folder;
mod identity;
mod mapped;
pub mod signals;
mod spool;
mod staged;
mod streams;
mod temporary;
mod truncation;

#[cfg(target_os = "linux")]
#[path = "linux/mod.rs"]
mod system;
#[cfg(not(target_os = "linux"))]
#[path = "portable.rs"]
mod system;

pub use access::{Access, untrusted_owner};
pub use copy::put_copy;
pub use folder::{Folder, folder_of};
pub use identity::{FileId, file_id, id_at, is_same_file};
pub use mapped::{Mapped, open_regular};
pub use spool::Spool;
pub use staged::{Staged, StagedFolder};
pub use streams::{
    Patient, is_standard_stream, open_descriptor, open_device, standard_input_metadata,
    standard_output,
};
pub use system::{
    Birth, FolderWatch, Marker, adopt_orphans, child_pids, inner_pid, is_fork_holding, parent_pid,
    process_machine, process_memory, process_root, process_user, ptrace_advice,
};
