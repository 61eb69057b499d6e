//! A finished ELF file, with its build id.

use std::io;
use std::io::{BufWriter, Write};

use super::builder::{BUILD_ID_LEN, Parts};
use super::{Extent, Layout, LinesOf, Member, Window, anchored, machine, plain, symbols, units};
use crate::model::Target;
use crate::os::prefetch;

/// Up to this size, copying a file into one buffer is cheaper than hashing and writing its parts.
const SMALL_FILE_BYTES: u64 = 256 << 10;
/// BLAKE3 is fast only on long runs of bytes.
const HASH_BUFFER_BYTES: u64 = 128 << 10;

pub struct Image<'a> {
    /// A hash of the file, with zeros in its own place.
    pub build_id: [u8; BUILD_ID_LEN],
    pub window: Option<Window>,
    contents: Contents<'a>,
}

enum Contents<'a> {
    Whole(Vec<u8>),
    Parts(Parts<'a>),
}

impl<'a> Image<'a> {
    /// Without an `extent`, an anchored file reaches from its first member to its last.
    pub fn build(
        target: Target,
        layout: Layout,
        members: &'a [Member],
        lines_of: &LinesOf,
        extent: Option<Extent>,
    ) -> io::Result<Self> {
        require(!members.is_empty(), "there are none")?;
        require(members.windows(2).all(|pair| pair[0].end() <= pair[1].offset), "they overlap")?;
        let has_its_size =
            |member: &Member| member.code.is_none_or(|code| code.len() == member.size as usize);
        require(
            members.iter().all(|member| member.size > 0 && has_its_size(member)),
            "a size is wrong",
        )?;

        let (mut file, arrangement) = match layout {
            Layout::Plain | Layout::ByFunction | Layout::Movable => {
                plain::lay_out(target, layout, members)?
            }
            Layout::Anchored => {
                let last = &members[members.len() - 1];
                let range = members[0].address..last.address + u64::from(last.size);
                let extent = extent.unwrap_or(Extent { range, neighbours: Vec::new() });
                anchored::lay_out(target, members, &extent)?
            }
        };
        units::add(&mut file, members, lines_of, &arrangement).map_err(io::Error::other)?;
        machine::add_attributes(&mut file);
        symbols::add(&mut file, layout, members, &arrangement);
        let mut parts = file.finish(arrangement.file_type)?;

        let id_range = parts.head.len() - BUILD_ID_LEN..parts.head.len();
        let size = parts.tail_offset + parts.tail.len() as u64;
        let mut build_id = [0; BUILD_ID_LEN];
        let contents = if size <= SMALL_FILE_BYTES {
            let mut whole = Vec::with_capacity(size as usize);
            write_parts(&parts, &mut whole)?;
            build_id.copy_from_slice(&blake3::hash(&whole).as_bytes()[..BUILD_ID_LEN]);
            whole[id_range].copy_from_slice(&build_id);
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
            Contents::Parts(parts)
        };
        Ok(Self { build_id, window: arrangement.window, contents })
    }

    /// Writes the file. A large one comes in many small pieces, so `out` should have a buffer.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        match &self.contents {
            Contents::Whole(bytes) => out.write_all(bytes),
            Contents::Parts(parts) => write_parts(parts, out),
        }
    }

    /// The whole file, if it is small.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match &self.contents {
            Contents::Whole(bytes) => Some(bytes),
            Contents::Parts(_) => None,
        }
    }
}

fn write_parts(parts: &Parts, out: &mut impl Write) -> io::Result<()> {
    const ZEROS: [u8; 256] = [0; 256];
    out.write_all(&parts.head)?;
    let mut written = parts.head.len() as u64;
    let tail = (parts.tail_offset, &parts.tail[..]);
    for (index, &(offset, bytes)) in parts.code.iter().chain([&tail]).enumerate() {
        if let Some((_, later)) = parts.code.get(index + 4) {
            prefetch(later, 0, 512);
        }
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
            generation: 0,
            has_lines: false,
            unwind_entries: Vec::new(),
        }
    }

    #[test]
    fn addresses_too_high_for_32_bits_make_a_64_bit_file() {
        let offsets =
            std::iter::successors(Some(first_offset(false)), |at| Some(next_offset(*at, 1 << 30)));
        let members: Vec<_> = offsets.take(5).map(|offset| member(offset, 1 << 30)).collect();
        let image = Image::build(I386, Layout::Plain, &members, &|_| unreachable!(), None).unwrap();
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
            let error =
                Image::build(I386, layout, &members, &|_| unreachable!(), None).err().unwrap();
            assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
        }
    }
}
