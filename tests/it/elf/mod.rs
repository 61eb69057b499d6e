//! The ELF files, as perf and other readers see them.

mod architectures;
mod lnt;
mod stacks;
mod tools;
