//! The words that all phases share.

mod function;
mod ids;
mod lines;
mod target;
mod time;

pub use function::*;
pub use ids::*;
pub use lines::*;
pub use target::*;
pub use time::*;
