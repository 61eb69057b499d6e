//! Copies a mapped file, and keeps its holes.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::{Access, Folder, Mapped};

const BLOCK: usize = 64 << 10;

/// Makes `name` in `folder` a whole copy of `file`. A small one that is there already is kept.
pub fn put_copy(folder: &Folder, name: &OsStr, file: &Mapped, access: Access) -> io::Result<()> {
    if file.len() <= BLOCK && folder.holds(name, file, access) {
        return Ok(());
    }
    let staged = folder.stage(access)?;
    let written = write_with_holes(&staged.file, file);
    file.check_unchanged().map_err(io::Error::other)?;
    written?;
    staged.publish(folder, name)
}

/// Some of our ELFs are mostly one hole, which should cost a copy no space either.
fn write_with_holes(file: &File, bytes: &[u8]) -> io::Result<()> {
    static ZEROS: [u8; BLOCK] = [0; BLOCK];
    for (number, block) in bytes.chunks(BLOCK).enumerate() {
        if block != ZEROS {
            file.write_all_at(block, (number * BLOCK) as u64)?;
        }
    }
    if bytes.ends_with(&ZEROS) { file.set_len(bytes.len() as u64) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn holes_anywhere_leave_the_bytes_as_they_were() {
        let (hole, data) = (&[0; BLOCK][..], &[1; BLOCK][..]);
        for parts in
            [[hole, data, hole], [data, hole, &[0]], [hole, hole, &[1]], [&[1], hole, hole]]
        {
            let bytes = parts.concat();
            let file = tempfile::NamedTempFile::new().unwrap();
            write_with_holes(file.as_file(), &bytes).unwrap();
            assert!(fs::read(file.path()).unwrap() == bytes);
        }
    }
}
