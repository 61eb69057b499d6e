//! The one door to the operating system: all `unsafe` code and all that differs between hosts.
#![allow(unsafe_code)]

mod access;
mod confined;
mod copy;
mod exclusive;
mod folder;
#[cfg(feature = "cli")]
mod held;
mod identity;
mod mapped;
mod output;
mod path_kind;
mod prefetch;
mod protected;
#[cfg(feature = "cli")]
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
pub use confined::{Budget, Confined, Job};
pub use copy::put_copy;
pub use exclusive::Existing;
pub use folder::{Folder, folder_of};
#[cfg(feature = "cli")]
pub use held::HeldCommand;
pub use identity::{FileId, file_id, id_at, is_same_file};
pub use mapped::{Mapped, open_regular};
pub use output::{Output, is_spelled_as_folder, label};
pub use path_kind::PathKind;
pub use prefetch::{prefetch, prefetch_after};
pub use protected::{ProtectedPaths, is_same_destination};
pub use spool::Spool;
pub use staged::{Staged, StagedFolder};
pub use streams::{BlockingWriter, standard_input, standard_output};
pub use system::*;
