//! The frame of any ELF file: its headers, its build id note, and the sections after the code.

use std::io;

use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, ProgramHeader, SectionHeader};
use object::{Endianness, elf};

use super::machine;
use crate::model::Target;
use crate::util::Endian;

pub const BUILD_ID_LEN: usize = 20;
pub const CODE: &str = ".text";
pub const NO_CODE: &str = ".nocode";
pub const EXECUTABLE: elf::ProgramFlags = elf::ProgramFlags(elf::PF_R.0 | elf::PF_X.0);
const NOTE_LEN: u64 = 16 + BUILD_ID_LEN as u64;

/// A file in three parts, so that the code need not be copied.
pub struct Parts<'a> {
    /// The headers, ending in the build id.
    pub head: Vec<u8>,
    /// Each piece with its offset in the file. Zeros fill the gaps.
    pub code: Vec<(u64, &'a [u8])>,
    pub tail_offset: u64,
    pub tail: Vec<u8>,
}

pub struct Builder<'a> {
    pub target: Target,
    pub encoder: Encoder<Endianness>,
    parts: Parts<'a>,
    note_offset: u64,
    segments: Vec<ProgramHeader>,
    sections: Vec<SectionHeader>,
    section_names: Vec<u8>,
}

impl<'a> Builder<'a> {
    /// Starts a file with room for `segments` program headers besides that of the note.
    pub fn new(target: Target, segments: usize) -> Self {
        let endian =
            if target.endian == Endian::Big { Endianness::Big } else { Endianness::Little };
        let encoder = Encoder::new(endian, target.is_64, elf::Machine(target.machine));
        let note_offset =
            encoder.file_header_size() + (segments as u64 + 1) * encoder.program_header_size();
        let tail_offset = note_offset + NOTE_LEN;
        let tail = Vec::with_capacity(2048);
        let mut section_names = Vec::with_capacity(192);
        section_names.push(0);
        Self {
            target,
            encoder,
            parts: Parts { head: Vec::new(), code: Vec::new(), tail_offset, tail },
            note_offset,
            segments: Vec::with_capacity(segments + 1),
            sections: Vec::with_capacity(segments + 14),
            section_names,
        }
    }

    /// The size of the file so far.
    pub fn end(&self) -> u64 {
        self.parts.tail_offset + self.parts.tail.len() as u64
    }

    /// Puts code at `offset`, which is not before [`Self::end`]. All code precedes all other data.
    pub fn add_code(&mut self, offset: u64, code: &'a [u8]) {
        self.parts.code.push((offset, code));
        self.parts.tail_offset = offset + code.len() as u64;
    }

    /// Pads the file, and returns its new size.
    pub fn align(&mut self, alignment: u64) -> u64 {
        let end = self.end().next_multiple_of(alignment.max(1));
        self.parts.tail.resize((end - self.parts.tail_offset) as usize, 0);
        end
    }

    pub fn add_segment(&mut self, segment: ProgramHeader) {
        self.segments.push(segment);
    }

    /// Adds a segment just after the first.
    pub fn insert_segment(&mut self, segment: ProgramHeader) {
        let first = self.segments.iter().position(|segment| segment.p_type == elf::PT_LOAD);
        self.segments.insert(first.map_or(0, |first| first + 1), segment);
    }

    /// Stores a section's name, and returns the value for `sh_name`.
    pub fn name(&mut self, name: &str) -> u32 {
        let offset = self.section_names.len() as u32;
        self.section_names.extend_from_slice(name.as_bytes());
        self.section_names.push(0);
        offset
    }

    /// The index that the next section will have.
    pub fn next_section(&self) -> u32 {
        self.sections.len() as u32 + 1
    }

    /// Adds a section whose contents are placed already, and returns its index.
    pub fn add_header(&mut self, header: SectionHeader) -> u32 {
        self.sections.push(header);
        self.sections.len() as u32
    }

    /// Appends a section, filling in its name, offset and size, and returns its index.
    pub fn add_section(&mut self, name: &str, header: SectionHeader, contents: &[u8]) -> u32 {
        self.add_section_in_pieces(name, header, [contents])
    }

    pub fn add_section_in_pieces<'piece>(
        &mut self,
        name: &str,
        header: SectionHeader,
        pieces: impl IntoIterator<Item = &'piece [u8]>,
    ) -> u32 {
        let sh_name = self.name(name);
        let sh_offset = self.align(header.sh_addralign);
        pieces.into_iter().for_each(|piece| self.parts.tail.extend_from_slice(piece));
        let sh_size = self.end() - sh_offset;
        self.add_header(SectionHeader { sh_name, sh_offset, sh_size, ..header })
    }

    /// Makes room for sections of `len` bytes, and for the small ones and the headers after them.
    pub fn reserve(&mut self, len: usize) {
        self.parts.tail.reserve(len + 1536 + 64 * self.sections.len());
    }

    /// Adds an empty first `.text`, and returns its index. perf's `map__rip_2objdump` turns an
    /// offset into an address by that section, and will add `base`.
    pub fn add_text_base(&mut self, base: u64) -> u32 {
        let name = self.name(CODE);
        self.add_header(code(name, 0, base, 0))
    }

    /// Adds the headers of the note, which is loaded if the start of the file has an address.
    pub fn add_note(&mut self, base: Option<u64>) {
        let flags = if base.is_some() { elf::SHF_ALLOC } else { Default::default() };
        let address = base.map_or(0, |base| base + self.note_offset);
        let sh_name = self.name(".note.gnu.build-id");
        self.add_header(SectionHeader {
            sh_name,
            sh_type: elf::SHT_NOTE,
            sh_flags: flags,
            sh_addr: address,
            sh_offset: self.note_offset,
            sh_size: NOTE_LEN,
            ..data(4)
        });
        let memory_size = if base.is_some() { NOTE_LEN } else { 0 };
        let note = segment(elf::PT_NOTE, self.note_offset, address, NOTE_LEN);
        self.add_segment(ProgramHeader { p_memsz: memory_size, p_align: 4, ..note });
    }

    /// Adds the section that tells disassemblers of the machine's extensions, if it has one.
    pub fn add_attributes(&mut self) {
        if let Some(attributes) = machine::attributes(self.target, self.encoder.endian()) {
            let header = SectionHeader { sh_type: attributes.sh_type, ..data(1) };
            self.add_section(attributes.name, header, &attributes.contents);
        }
    }

    /// Writes the headers. The build id is left as zeros.
    pub fn finish(mut self, e_type: elf::FileType) -> io::Result<Parts<'a>> {
        let encoder = self.encoder;
        let endian = self.target.endian;
        let sh_name = self.name(".shstrtab");
        let sh_offset = self.end();
        let sh_size = self.section_names.len() as u64;
        self.parts.tail.append(&mut self.section_names);
        let names =
            SectionHeader { sh_name, sh_offset, sh_size, ..encoder.strtab_section_header() };
        let layout = FileHeaderLayout {
            e_phoff: encoder.file_header_size(),
            segment_num: self.segments.len() as u32,
            shstrtab_index: self.add_header(names),
            e_shoff: self.align(encoder.address_size()),
            section_num: self.sections.len() as u32 + 1,
        };
        encoder.null_section_header(&mut self.parts.tail, &layout);
        for section in &self.sections {
            encoder.section_header(&mut self.parts.tail, section);
        }
        // Offsets into strings and DWARF have 32 bits in either class.
        let needs_32_bits =
            if self.target.is_64 { self.parts.tail.len() as u64 } else { self.end() };
        if needs_32_bits > u32::MAX.into() {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                "too many names and lines for one ELF file",
            ));
        }

        let header = FileHeader {
            e_type,
            e_machine: elf::Machine(self.target.machine),
            e_flags: machine::flags(self.target),
            ..FileHeader::default()
        };
        let head = &mut self.parts.head;
        head.reserve((self.note_offset + NOTE_LEN) as usize);
        encoder.file_header(head, &header, &layout).map_err(io::Error::other)?;
        self.segments.sort_by_key(|segment| segment.p_type != elf::PT_LOAD);
        for segment in &self.segments {
            encoder.program_header(head, segment);
        }
        for word in [4, BUILD_ID_LEN as u32, elf::NT_GNU_BUILD_ID.0] {
            endian.put_u32(head, word);
        }
        head.extend_from_slice(elf::ELF_NOTE_GNU);
        crate::util::pad(head, 4);
        head.extend_from_slice(&[0; BUILD_ID_LEN]);
        Ok(self.parts)
    }
}

/// The header of a section that is not loaded.
pub fn data(alignment: u64) -> SectionHeader {
    SectionHeader {
        sh_type: elf::SHT_PROGBITS,
        sh_addralign: alignment,
        ..SectionHeader::default()
    }
}

/// The header of a section of functions.
pub fn code(sh_name: u32, sh_offset: u64, sh_addr: u64, sh_size: u64) -> SectionHeader {
    let sh_flags = elf::SHF_ALLOC | elf::SHF_EXECINSTR;
    SectionHeader { sh_name, sh_flags, sh_addr, sh_offset, sh_size, ..data(1) }
}

/// The same for functions whose bytes are not known.
pub fn no_code(sh_name: u32, sh_offset: u64, sh_addr: u64, sh_size: u64) -> SectionHeader {
    let section = code(sh_name, sh_offset, sh_addr, sh_size);
    SectionHeader { sh_type: elf::SHT_NOBITS, sh_flags: elf::SHF_ALLOC, ..section }
}

/// A read-only segment without alignment.
pub fn segment(p_type: elf::ProgramType, p_offset: u64, address: u64, size: u64) -> ProgramHeader {
    ProgramHeader {
        p_type,
        p_flags: elf::PF_R,
        p_offset,
        p_vaddr: address,
        p_paddr: address,
        p_filesz: size,
        p_memsz: size,
        p_align: 1,
    }
}
