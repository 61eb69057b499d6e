//! Finds the CFI for an address of a native binary.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry, LittleEndian,
    UnwindSection,
};
use object::{Object, ObjectSection};

use super::End;
use super::machine::Machine;
use super::row::{Bytes, Context, Row};

/// Where a binary's CFI lies in it.
pub struct BinaryCfi {
    machine: Machine,
    bases: BaseAddresses,
    eh_frame: Range<usize>,
    eh_index: Index,
    /// Go has only this, and so has C that was built without unwind tables.
    debug_frame: Range<usize>,
    debug_index: Index,
}

enum Index {
    /// The linker's `.eh_frame_hdr`.
    Header(Range<usize>),
    /// The first address and the offset of each entry, in order.
    Built(Vec<(u64, usize)>),
}

impl BinaryCfi {
    /// `None` if the file is for another machine, or its CFI cannot be read.
    pub fn new(machine: Machine, file: &[u8]) -> Option<Self> {
        let elf = object::File::parse(file).ok()?;
        let architecture = match machine {
            Machine::X86_64 => object::Architecture::X86_64,
            Machine::Aarch64 => object::Architecture::Aarch64,
        };
        // Without section headers, code that has CFI would be taken for code that has none.
        if elf.architecture() != architecture || elf.sections().next().is_none() {
            return None;
        }
        let (header_address, header) = section(&elf, ".eh_frame_hdr")?;
        let (address, eh_frame) = section(&elf, ".eh_frame")?;
        let (_, debug_frame) = section(&elf, ".debug_frame")?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header_address).set_eh_frame(address);
        Self::of_sections(machine, file, bases, [header, eh_frame, debug_frame])
    }

    /// Takes the places in `file` of `.eh_frame_hdr`, `.eh_frame` and `.debug_frame`.
    pub fn of_sections(
        machine: Machine,
        file: &[u8],
        bases: BaseAddresses,
        [header, eh_frame, debug_frame]: [Range<usize>; 3],
    ) -> Option<Self> {
        let eh_frames = as_eh_frame(machine, file.get(eh_frame.clone())?);
        let eh_index = if is_searchable(file.get(header.clone())?, &bases) {
            Index::Header(header)
        } else {
            Index::build(&eh_frames, &bases)?
        };
        let debug_frames = as_debug_frame(machine, file.get(debug_frame.clone())?);
        let debug_index = Index::build(&debug_frames, &bases)?;
        Some(Self { machine, bases, eh_frame, eh_index, debug_frame, debug_index })
    }

    /// `None` if no entry covers the linked `address`. `file` is the one that this was made from.
    pub fn row(
        &self,
        file: &[u8],
        address: u64,
        context: &mut Context,
    ) -> Result<Option<Row>, End> {
        let bases = &self.bases;
        let eh_frame = as_eh_frame(self.machine, &file[self.eh_frame.clone()]);
        let debug_frame = as_debug_frame(self.machine, &file[self.debug_frame.clone()]);
        let row = if let Some(fde) = self.eh_index.find(file, &eh_frame, bases, address)? {
            Row::new(&eh_frame, bases, &fde, address, context)
        } else if let Some(fde) = self.debug_index.find(file, &debug_frame, bases, address)? {
            Row::new(&debug_frame, bases, &fde, address, context)
        } else {
            return Ok(None);
        };
        row.map(Some).ok_or(End::Lost)
    }
}

fn as_eh_frame(machine: Machine, bytes: &[u8]) -> EhFrame<Bytes<'_>> {
    let mut section = EhFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    section.set_vendor(machine.vendor());
    section
}

pub fn as_debug_frame(machine: Machine, bytes: &[u8]) -> DebugFrame<Bytes<'_>> {
    let mut section = DebugFrame::new(bytes, LittleEndian);
    section.set_address_size(8);
    section.set_vendor(machine.vendor());
    section
}

/// A section's address and its place in the file, which is empty if it is absent or compressed.
fn section(elf: &object::File, name: &str) -> Option<(u64, Range<usize>)> {
    let Some(section) = elf.section_by_name(name) else { return Some((0, 0..0)) };
    let place = section.compressed_file_range().ok()?;
    if place.format != object::CompressionFormat::None {
        return Some((0, 0..0));
    }
    let start = usize::try_from(place.offset).ok()?;
    let end = start.checked_add(usize::try_from(place.compressed_size).ok()?)?;
    Some((section.address(), start..end))
}

/// gimli's search multiplies the table's count of entries without checking it.
fn is_searchable(header: &[u8], bases: &BaseAddresses) -> bool {
    let Ok(parsed) = EhFrameHdr::new(header, LittleEndian).parse(bases, 8) else { return false };
    let Some(table) = parsed.table() else { return false };
    let mut entries = table.iter(bases);
    matches!(entries.nth(0), Ok(Some(_)))
        && entries.size_hint().1.is_some_and(|count| count < header.len())
}

impl Index {
    fn build<'data, S: UnwindSection<Bytes<'data>>>(
        section: &S,
        bases: &BaseAddresses,
    ) -> Option<Self> {
        let mut starts = Vec::new();
        for entry in section.entries(bases) {
            if let CieOrFde::Fde(partial) = entry.ok()? {
                let fde = partial.parse(S::cie_from_offset).ok()?;
                starts.push((fde.initial_address(), fde.offset()));
            }
        }
        starts.sort_unstable();
        Some(Self::Built(starts))
    }

    fn find<'data, S: UnwindSection<Bytes<'data>>>(
        &self,
        file: &[u8],
        section: &S,
        bases: &BaseAddresses,
        address: u64,
    ) -> Result<Option<FrameDescriptionEntry<Bytes<'data>>>, End> {
        let offset = match self {
            Self::Header(header) => {
                let header = EhFrameHdr::new(&file[header.clone()], LittleEndian);
                let header = header.parse(bases, 8).map_err(|_| End::Lost)?;
                let table = header.table().ok_or(End::Lost)?;
                let pointer = table.lookup(address, bases).map_err(|_| End::Lost)?;
                // gimli's own `pointer_to_offset` subtracts without checking.
                let start = header.eh_frame_ptr().pointer();
                let offset = pointer.pointer().checked_sub(start).ok_or(End::Lost)?;
                usize::try_from(offset).map_err(|_| End::Lost)?
            }
            Self::Built(starts) => {
                let below = &starts[..starts.partition_point(|&(start, _)| start <= address)];
                let Some(&(_, offset)) = below.last() else { return Ok(None) };
                offset
            }
        };
        let fde = section.fde_from_offset(bases, offset.into(), S::cie_from_offset);
        let fde = fde.map_err(|_| End::Lost)?;
        Ok(fde.contains(address).then_some(fde))
    }
}
