//! What only Linux offers. `portable.rs` has the same items for other hosts.

mod marker;
mod process;
mod unnamed;
mod watch;

pub use marker::Marker;
pub use process::*;
pub use unnamed::{FOLDER_FLAGS, create_unnamed, link_unnamed};
pub use watch::FolderWatch;
