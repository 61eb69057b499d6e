//! Works out which function each address was, and what it is called.

pub mod samples;
pub mod symbols;
pub mod timeline;
