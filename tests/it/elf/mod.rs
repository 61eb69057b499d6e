//! The ELF files, as perf and other readers see them.

mod architectures;
mod calls;
mod hotspot;
mod lnt;
mod stacks;
mod tools;
