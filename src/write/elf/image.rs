//! A finished ELF file, with its build id.

use std::io;
use std::io::{BufWriter, Seek, SeekFrom, Write};

use super::builder::{BUILD_ID_LEN, Parts};
use super::{Layout, Member, Window, anchored, machine, plain, symbols, units};
use crate::model::Target;

/// Up to this size, copying a file into one buffer is cheaper than hashing and writing its parts.
const SMALL_FILE_BYTES: u64 = 256 << 10;
/// More zeros than this at the end of a file are left as a hole.
const MOST_WRITTEN_PADDING: u64 = 4096;
/// BLAKE3 is fast only on long runs of bytes.
const HASH_BUFFER_BYTES: u64 = 128 << 10;

pub struct Image<'a> {
    /// A hash of the file up to its padding, with zeros in its own place.
    pub build_id: [u8; BUILD_ID_LEN],
    pub window: Option<Window>,
    contents: Contents<'a>,
}

enum Contents<'a> {
    Whole(Vec<u8>),
    Parts { parts: Parts<'a>, padding: u64 },
}

impl<'a> Image<'a> {
    pub fn build(target: Target, layout: Layout, members: &'a [Member]) -> io::Result<Self> {
        require(!members.is_empty(), "there are none")?;
        require(members.windows(2).all(|pair| pair[0].end() <= pair[1].offset), "they overlap")?;
        let has_its_size =
            |member: &Member| member.code.is_none_or(|code| code.len() == member.size as usize);
        require(
            members.iter().all(|member| member.size > 0 && has_its_size(member)),
            "a size is wrong",
        )?;

        let (mut file, arrangement) = match layout {
            Layout::Plain => plain::lay_out(target, members)?,
            Layout::Anchored => anchored::lay_out(target, members)?,
        };
        units::add(&mut file, members, arrangement.base)?;
        machine::add_attributes(&mut file);
        symbols::add(&mut file, members, &arrangement);
        let mut parts = file.finish()?;

        let id_range = parts.head.len() - BUILD_ID_LEN..parts.head.len();
        let (size, mut build_id) = (parts.tail_offset + parts.tail.len() as u64, [0; BUILD_ID_LEN]);
        let padding = arrangement.least_size.saturating_sub(size);
        let contents = if size <= SMALL_FILE_BYTES && padding <= MOST_WRITTEN_PADDING {
            let mut whole = Vec::with_capacity((size + padding) as usize);
            write_parts(&parts, &mut whole)?;
            build_id.copy_from_slice(&blake3::hash(&whole).as_bytes()[..BUILD_ID_LEN]);
            whole[id_range].copy_from_slice(&build_id);
            whole.resize((size + padding) as usize, 0);
            Contents::Whole(whole)
        } else {
            let mut hasher = BufWriter::with_capacity(
                size.min(HASH_BUFFER_BYTES) as usize,
                blake3::Hasher::new(),
            );
            write_parts(&parts, &mut hasher)?;
            hasher.flush()?;
            build_id.copy_from_slice(&hasher.get_ref().finalize().as_bytes()[..BUILD_ID_LEN]);
            parts.head[id_range].copy_from_slice(&build_id);
            Contents::Parts { parts, padding }
        };
        Ok(Self { build_id, window: arrangement.window, contents })
    }

    /// Writes the file. A large one comes in many small pieces, so `out` should have a buffer.
    pub fn write_to(&self, out: &mut (impl Write + Seek)) -> io::Result<()> {
        match &self.contents {
            Contents::Whole(bytes) => out.write_all(bytes),
            Contents::Parts { parts, padding: 0 } => write_parts(parts, out),
            Contents::Parts { parts, padding } => {
                write_parts(parts, out)?;
                out.seek(SeekFrom::Current(*padding as i64 - 1))?;
                out.write_all(&[0])
            }
        }
    }

    /// The whole file, if it is small.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match &self.contents {
            Contents::Whole(bytes) => Some(bytes),
            Contents::Parts { .. } => None,
        }
    }
}

fn write_parts(parts: &Parts, out: &mut impl Write) -> io::Result<()> {
    const ZEROS: [u8; 256] = [0; 256];
    out.write_all(&parts.head)?;
    let mut written = parts.head.len() as u64;
    for &(offset, bytes) in parts.code.iter().chain([&(parts.tail_offset, &parts.tail[..])]) {
        while written < offset {
            let zeros = &ZEROS[..(offset - written).min(ZEROS.len() as u64) as usize];
            out.write_all(zeros)?;
            written += zeros.len() as u64;
        }
        out.write_all(bytes)?;
        written += bytes.len() as u64;
    }
    Ok(())
}

/// Refuses members that would make a file with wrong names in it.
pub(super) fn require(holds: bool, otherwise: &str) -> io::Result<()> {
    let refusal = || format!("cannot put these functions in one ELF file: {otherwise}");
    if holds { Ok(()) } else { Err(io::Error::new(io::ErrorKind::InvalidInput, refusal())) }
}

#[cfg(test)]
mod tests {
    use object::{Object, ObjectSymbol};

    use super::*;
    use crate::util::Endian;
    use crate::write::elf::{first_offset, next_offset};

    const I386: Target = Target { machine: 3, is_64: false, endian: Endian::Little };

    fn member(offset: u64, size: u32) -> Member<'static> {
        let name = b"f".into();
        Member {
            offset,
            address: offset,
            size,
            name,
            code: None,
            is_thumb: false,
            lines: Default::default(),
            unwind_entries: Vec::new(),
        }
    }

    #[test]
    fn addresses_too_high_for_32_bits_make_a_64_bit_file() {
        let offsets =
            std::iter::successors(Some(first_offset(false)), |at| Some(next_offset(*at, 1 << 30)));
        let members: Vec<_> = offsets.take(5).map(|offset| member(offset, 1 << 30)).collect();
        let image = Image::build(I386, Layout::Plain, &members).unwrap();
        let file = object::File::parse(image.as_bytes().unwrap()).unwrap();
        assert_eq!(file.symbols().last().unwrap().address(), 5 << 30);
    }

    #[test]
    fn members_that_would_get_wrong_names_are_refused() {
        let start = first_offset(false);
        for (layout, members) in [
            (Layout::Plain, vec![]),
            (Layout::Plain, vec![member(0, 8)]),
            (Layout::Plain, vec![member(start, 8), member(start + 7, 8)]),
            (Layout::Plain, vec![Member { code: Some(&[0; 4]), ..member(start, 8) }]),
            (Layout::Anchored, vec![member(8, 8)]),
            (Layout::Anchored, vec![member(0, 8), member(1 << 30, 8)]),
        ] {
            let error = Image::build(I386, layout, &members).err().unwrap();
            assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
        }
    }
}
