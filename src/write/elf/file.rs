//! A finished ELF file, with its build id.

use std::io;
use std::io::{BufWriter, Write};

use super::builder::{BUILD_ID_LEN, Parts};
use super::{
    Contents, EhFrameMapping, Kind, Member, anchored, labels, plain, require, symbols, units,
};
use crate::os::prefetch;

/// Up to this size, copying a file into one buffer is cheaper than hashing and writing its parts.
const SMALL_FILE_BYTES: u64 = 256 << 10;
/// BLAKE3 is fast only on long runs of bytes.
const HASH_BUFFER_BYTES: u64 = 128 << 10;

pub struct ElfFile<'a> {
    /// A hash of the file, with zeros in its own place. perf's cache goes by it, so functions with
    /// the same code but other names or lines must differ in it.
    pub build_id: [u8; BUILD_ID_LEN],
    pub eh_frame_mapping: Option<EhFrameMapping>,
    bytes: Bytes<'a>,
}

enum Bytes<'a> {
    Whole(Vec<u8>),
    Parts(Parts<'a>),
}

impl<'a> ElfFile<'a> {
    pub fn build(kind: &Kind, contents: &Contents<'a, '_>) -> io::Result<Self> {
        let Contents { target, members, lines_of, neighbours } = *contents;
        require(!members.is_empty(), "there are none")?;
        require(members.windows(2).all(|pair| pair[0].end() <= pair[1].offset), "they overlap")?;
        require(members.iter().all(has_its_size), "a size is wrong")?;

        let labels = labels::of(members, target);
        let (mut file, arrangement) = match kind {
            Kind::Single { .. } | Kind::Movable { .. } | Kind::Pack | Kind::SourceView => {
                plain::lay_out(target, kind, members, &labels)?
            }
            Kind::AnchoredSingle { .. } => {
                let Member { address, size, .. } = members[0];
                anchored::lay_out(target, members, &(address..address + u64::from(size)), &[])?
            }
            Kind::AnchoredPack(extent) => {
                anchored::lay_out(target, members, &extent.range, neighbours)?
            }
        };
        units::add(&mut file, members, lines_of, &arrangement);
        file.add_attributes();
        symbols::add(&mut file, members, &labels, &arrangement);
        let mut parts = file.finish(arrangement.file_type)?;

        let id_range = parts.head.len() - BUILD_ID_LEN..parts.head.len();
        let size = parts.tail_offset + parts.tail.len() as u64;
        let mut build_id = [0; BUILD_ID_LEN];
        let bytes = if size <= SMALL_FILE_BYTES {
            let mut whole = Vec::with_capacity(size as usize);
            write_parts(&parts, &mut whole)?;
            build_id.copy_from_slice(&blake3::hash(&whole).as_bytes()[..BUILD_ID_LEN]);
            whole[id_range].copy_from_slice(&build_id);
            Bytes::Whole(whole)
        } else {
            let mut hasher = BufWriter::with_capacity(
                size.min(HASH_BUFFER_BYTES) as usize,
                blake3::Hasher::new(),
            );
            write_parts(&parts, &mut hasher)?;
            hasher.flush()?;
            build_id.copy_from_slice(&hasher.get_ref().finalize().as_bytes()[..BUILD_ID_LEN]);
            parts.head[id_range].copy_from_slice(&build_id);
            Bytes::Parts(parts)
        };
        Ok(Self { build_id, eh_frame_mapping: arrangement.eh_frame_mapping, bytes })
    }

    /// Writes the file. A large one comes in many small pieces, so `out` should have a buffer.
    pub fn write_to(&self, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        match &self.bytes {
            Bytes::Whole(bytes) => out.write_all(bytes),
            Bytes::Parts(parts) => write_parts(parts, out),
        }
    }

    pub fn size(&self) -> u64 {
        match &self.bytes {
            Bytes::Whole(bytes) => bytes.len() as u64,
            Bytes::Parts(parts) => parts.tail_offset + parts.tail.len() as u64,
        }
    }

    /// The whole file, if it is small.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match &self.bytes {
            Bytes::Whole(bytes) => Some(bytes),
            Bytes::Parts(_) => None,
        }
    }
}

fn write_parts(parts: &Parts, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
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

fn has_its_size(member: &Member) -> bool {
    member.size > 0 && member.code.is_none_or(|code| code.len() == member.size as usize)
}

#[cfg(test)]
mod tests {
    use object::{Object, ObjectSymbol};

    use super::*;
    use crate::model::Target;
    use crate::util::Endian;
    use crate::write::elf::{Extent, first_offset, next_offset};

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
            calls: None,
        }
    }

    fn build<'a>(kind: &Kind, members: &'a [Member]) -> io::Result<ElfFile<'a>> {
        let lines_of = &|_| unreachable!();
        ElfFile::build(kind, &Contents { target: I386, members, lines_of, neighbours: &[] })
    }

    fn anchored_pack(end: u64) -> Kind {
        Kind::AnchoredPack(Box::new(Extent { range: 0..end, neighbours: Vec::new() }))
    }

    #[test]
    fn addresses_too_high_for_32_bits_make_a_64_bit_file() {
        let offsets =
            std::iter::successors(Some(first_offset(false)), |at| Some(next_offset(*at, 1 << 30)));
        let members: Vec<_> = offsets.take(5).map(|offset| member(offset, 1 << 30)).collect();
        let built = build(&Kind::Pack, &members).unwrap();
        let file = object::File::parse(built.as_bytes().unwrap()).unwrap();
        assert_eq!(file.symbols().last().unwrap().address(), 5 << 30);
    }

    #[test]
    fn members_that_would_get_wrong_names_are_refused() {
        let start = first_offset(false);
        for (kind, members) in [
            (Kind::Pack, vec![]),
            (Kind::Pack, vec![member(0, 8)]),
            (Kind::Pack, vec![member(start, 8), member(start + 7, 8)]),
            (Kind::Pack, vec![Member { code: Some(&[0; 4]), ..member(start, 8) }]),
            (Kind::AnchoredSingle { number: 0 }, vec![member(8, 8)]),
            (anchored_pack((1 << 30) + 8), vec![member(0, 8), member(1 << 30, 8)]),
        ] {
            let error = build(&kind, &members).err().unwrap();
            assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
        }
    }
}
