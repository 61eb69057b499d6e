//! Plans and writes the ELF files, and the recording that maps them.

pub mod buildid_cache;
pub mod call_chains;
pub mod elf;
pub mod elf_files;
pub mod mmaps;
pub mod plan;
pub mod recording;
pub mod source_view;
