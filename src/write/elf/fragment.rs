//! One compile unit's share of the DWARF sections. Units are written apart, so that all cores can
//! work on one file, and the offsets between sections are settled when they are joined.

use gimli::write::{EndianVec, RelocateWriter, Relocation, RelocationTarget, Sections, Writer};
use gimli::{RunTimeEndian, SectionId};

use super::builder::{self, Builder};

#[derive(Clone)]
pub struct Fragment {
    bytes: EndianVec<RunTimeEndian>,
    offsets: Vec<Relocation>,
}

impl Fragment {
    pub fn new(endian: RunTimeEndian) -> Self {
        Self { bytes: EndianVec::new(endian), offsets: Vec::new() }
    }
}

impl RelocateWriter for Fragment {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.offsets.push(relocation);
    }
}

/// The sections that a unit of DWARF 4 with inline strings can have.
const SECTIONS: [SectionId; 4] =
    [SectionId::DebugAbbrev, SectionId::DebugLine, SectionId::DebugRanges, SectionId::DebugInfo];

/// Appends the sections that `units` make together.
pub fn join(file: &mut Builder, mut units: Vec<Sections<Fragment>>) -> gimli::write::Result<()> {
    let mut starts = [0; SECTIONS.len()];
    for unit in &mut units {
        let Fragment { bytes, offsets } = &mut *unit.debug_info;
        for offset in offsets {
            let is_target = |&id: &SectionId| offset.target == RelocationTarget::Section(id);
            let section = SECTIONS.iter().position(is_target);
            let start = starts[section.ok_or(gimli::write::Error::InvalidReference)?];
            bytes.write_udata_at(offset.offset, start + offset.addend as u64, offset.size)?;
        }
        for (start, id) in starts.iter_mut().zip(SECTIONS) {
            *start += unit.get(id).map_or(0, Writer::len) as u64;
        }
    }
    for (id, len) in SECTIONS.into_iter().zip(starts) {
        if len > 0 {
            let pieces = units.iter().filter_map(|unit| Some(unit.get(id)?.bytes.slice()));
            file.add_section_in_pieces(id.name(), builder::data(1), len as usize, pieces);
        }
    }
    Ok(())
}
