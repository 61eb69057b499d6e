//! What the kernel supplies in place of a file: its own symbols, and the vdso.

use std::fs;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::Binary;
use crate::format::perf_data::Header;
use crate::os;
use crate::os::{Mapped, Spool};
use crate::util::until_nul;

pub const KERNEL: &str = "[kernel.kallsyms]";
pub const VDSO: &str = "[vdso]";

/// What a build-id cache calls its copy of `name`, if that is the kernel's to supply.
pub fn cache_leaf(name: &Path) -> Option<&'static str> {
    match name.to_str()? {
        KERNEL => Some("kallsyms"),
        VDSO | "[vdso32]" | "[vdsox32]" => Some("vdso"),
        _ => None,
    }
}

/// From a cache, or else from the running kernel if it is the recorded one.
pub fn find(name: &Path, build_id: &[u8], caches: &[PathBuf]) -> Option<Mapped> {
    let leaf = cache_leaf(name)?;
    if name == Path::new(KERNEL) {
        let entry = Path::new(KERNEL).join(hex::encode(build_id)).join(leaf);
        let cached = caches.iter().find_map(|cache| Mapped::open(&cache.join(&entry)).ok());
        return cached.or_else(|| running_symbols(build_id));
    }
    let running = || Binary::of(running_vdso()?, Some(build_id)).ok();
    Some(Binary::cached(build_id, leaf, caches).or_else(running)?.file)
}

/// perf 7.3 records no build id for the vdso, so the kernel's release must tell that it is ours.
pub(super) fn unlisted_vdso(header: &Header) -> Option<Binary> {
    const OS_RELEASE: u64 = 4;
    let recorded = until_nul(header.feature(OS_RELEASE)?.get(4..)?);
    if fs::read("/proc/sys/kernel/osrelease").ok()?.trim_ascii_end() != recorded {
        return None;
    }
    Binary::of(running_vdso()?, None).ok()
}

fn running_symbols(build_id: &[u8]) -> Option<Mapped> {
    memchr::memmem::find(&fs::read("/sys/kernel/notes").ok()?, build_id)?;
    let path = Path::new("/proc/kallsyms");
    let symbols = fs::read(path).ok()?;
    // A user who may not know the addresses gets zeros.
    let is_hidden =
        |line: &[u8]| line.iter().take_while(|byte| **byte != b' ').all(|&digit| digit == b'0');
    if symbols.split(|&byte| byte == b'\n').all(is_hidden) {
        return None;
    }
    spooled(&symbols, path)
}

/// This process's own.
fn running_vdso() -> Option<Mapped> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let (range, _) = maps.lines().find(|line| line.ends_with(" [vdso]"))?.split_once(' ')?;
    let (start, end) = range.split_once('-')?;
    let start = u64::from_str_radix(start, 16).ok()?;
    let end = u64::from_str_radix(end, 16).ok()?;
    let mut image = vec![0; usize::try_from(end.checked_sub(start)?).ok()?];
    os::process_memory(std::process::id()).ok()?.read_exact_at(&mut image, start).ok()?;
    spooled(&image, Path::new(VDSO))
}

fn spooled(bytes: &[u8], name: &Path) -> Option<Mapped> {
    let mut spool = Spool::new().ok()?;
    spool.file.write_all(bytes).ok()?;
    Mapped::of_file(&spool.file, name).ok()
}
