//! Works out which function each address was, and what it is called.

pub mod calls;
pub mod naming;
pub mod ownership;
pub mod samples;
pub mod stacks;
pub mod symbols;
