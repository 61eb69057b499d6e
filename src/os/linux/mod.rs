//! What only Linux offers. `portable.rs` has the same items for other hosts.

mod marker;
mod pipe;
mod process;
mod unnamed;
mod watch;

pub use marker::Marker;
pub use pipe::{has_sibling_perf_reading, has_sibling_writer, peek_pipe};
pub use process::*;
pub use unnamed::{FOLDER_FLAGS, create_unnamed, link_unnamed};
pub use watch::FolderWatch;
