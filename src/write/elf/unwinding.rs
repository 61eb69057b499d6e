//! The CFI of an anchored file: `.debug_frame` for libdw, and a mapped `.eh_frame` for libunwind.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use object::elf;
use object::write::elf::SectionHeader;

use super::builder::Builder;
use super::{EhFrameMapping, Member, builder, machine};
use crate::format::eh_frame;
use crate::format::eh_frame::{Fde, SectionKind};
use crate::model::{Target, UnwindEntry};

/// `.eh_frame` mappings lie from here up: above any process's addresses, and below the kernel's.
const MAPPING_SPACE: u64 = 1 << 60;
/// libunwind reads whole aligned words.
const WORD: u64 = 8;

/// How to unwind `size` bytes at a run-time address.
#[derive(Clone, Copy)]
pub struct Cfi<'a> {
    start: u64,
    size: u64,
    fde: Fde<'a>,
}

impl<'a> Cfi<'a> {
    /// The CFI of `entry`, in a function at `address`.
    pub fn new(entry: &UnwindEntry<'a>, address: u64) -> Self {
        Self { start: address + u64::from(entry.offset), size: entry.size.into(), fde: entry.fde }
    }

    /// A hash that is equal for functions at `address` that unwind alike, if `entries` has any.
    pub fn hash_of(entries: &[UnwindEntry], address: u64) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        for entry in entries {
            (address, entry.offset, entry.size, entry.fde.contents()).hash(&mut hasher);
        }
        (!entries.is_empty()).then(|| hasher.finish())
    }
}

pub(super) fn add(
    file: &mut Builder,
    members: &[Member],
    extent: &Range<u64>,
    neighbours: &[Cfi],
) -> Option<EhFrameMapping> {
    let target = file.target;
    let mut cfi = Vec::new();
    for member in members {
        cfi.extend(member.unwind_entries.iter().map(|entry| Cfi::new(entry, member.address)));
    }
    cfi.sort_by_key(|cfi| cfi.start);

    let mut for_libunwind = cfi.clone();
    if needs_frame_pointer_cfi(file, members) {
        fill_with_frame_pointers(&mut for_libunwind, extent);
    }
    let mapping = if target.is_64 && !for_libunwind.is_empty() {
        Some(add_mapped_frames(file, &for_libunwind, extent.start))
    } else {
        // Finding nothing in a table, libunwind tries the frame pointer. Finding no table, it stops.
        let size = eh_frame::search_table_size(0);
        let mut table = eh_frame::search_table(target.endian, size as u32, &[]);
        table.resize(size + WORD as usize, 0);
        add_table(file, 0, &table);
        None
    };

    cfi.extend(neighbours);
    if !cfi.is_empty() {
        let (frames, _) = write(target, SectionKind::Debug, &cfi);
        file.add_section(".debug_frame", builder::data(target.address_size().into()), &frames);
    }
    mapping
}

/// On x86-64, libunwind's `unw_step` trusts a frame pointer only if it can read the instruction.
/// It reads at the offset that the mapping states, which can lie beyond the end of the file.
fn needs_frame_pointer_cfi(file: &Builder, members: &[Member]) -> bool {
    let is_x86_64 = file.target.machine == elf::EM_X86_64.0;
    is_x86_64 && members.last().is_some_and(|last| last.end() > file.end())
}

/// Gives every address of the extent that the sorted `cfi` leaves out that of a frame pointer.
fn fill_with_frame_pointers(cfi: &mut Vec<Cfi>, extent: &Range<u64>) {
    let mut gaps = Vec::new();
    let mut covered = extent.start;
    let stated = cfi.iter().map(|cfi| cfi.start..cfi.start + cfi.size);
    for next in stated.chain(std::iter::once(extent.end..extent.end)) {
        if covered < next.start {
            let fde = Fde::X86_64_FRAME_POINTER;
            gaps.push(Cfi { start: covered, size: next.start - covered, fde });
        }
        covered = covered.max(next.end);
    }
    cfi.append(&mut gaps);
    cfi.sort_by_key(|cfi| cfi.start);
}

/// Adds what libunwind reads: a search table, and after it frames that hold run-time addresses.
///
/// They are mapped where no process has memory, so they hide no function and no mapping cuts them.
/// The table's offsets cannot reach the code from there, but libunwind compares only their low 32
/// bits, and the mapping shares those with `base`. A hash in the high bits keeps neighbours apart.
fn add_mapped_frames(file: &mut Builder, cfi: &[Cfi], base: u64) -> EhFrameMapping {
    let target = file.target;
    let (frames, offsets) = write(target, SectionKind::Absolute, cfi);
    let low_half = (base - base % WORD) as u32;
    let frames_at = eh_frame::search_table_size(cfi.len()).next_multiple_of(WORD as usize);
    let relative = |(cfi, offset): (&Cfi, usize)| {
        ((cfi.start as u32).wrapping_sub(low_half), (frames_at + offset) as u32)
    };
    let entries: Vec<_> = cfi.iter().zip(offsets).map(relative).collect();

    let mut contents = eh_frame::search_table(target.endian, frames_at as u32, &entries);
    contents.resize(frames_at, 0);
    contents.extend_from_slice(&frames);
    contents.extend_from_slice(&[0; WORD as usize]);

    let [a, b, c, d, ..] = *blake3::hash(&contents).as_bytes();
    let high_half = u32::from_le_bytes([a, b, c, d]) >> 2;
    let address = MAPPING_SPACE + (u64::from(high_half) << 32) + u64::from(low_half);
    // perf's `elf_base_address` rounds the file's start down to a page, and so adds this back.
    let rounding = base % machine::page_size(target);
    let offset = add_table(file, address - rounding, &contents);
    EhFrameMapping { address, offset, len: contents.len() as u64 }
}

/// Adds `.eh_frame_hdr` with the segments that it must have, and returns its offset.
///
/// libdw finds no entry for any address in it, and goes on to `.debug_frame`. It takes the file's
/// extent from the first and the last segment, so this one lies between them.
fn add_table(file: &mut Builder, sh_addr: u64, contents: &[u8]) -> u64 {
    let offset = file.align(WORD);
    let size = contents.len() as u64;
    let header = SectionHeader { sh_addr, sh_flags: elf::SHF_ALLOC, ..builder::data(1) };
    file.add_section(".eh_frame_hdr", header, contents);
    file.insert_segment(builder::segment(elf::PT_LOAD, offset, sh_addr, size));
    file.add_segment(builder::segment(elf::PT_GNU_EH_FRAME, offset, sh_addr, size));
    offset
}

/// A section of frames, and where in it each entry of `cfi` lies.
fn write(target: Target, kind: SectionKind, cfi: &[Cfi]) -> (Vec<u8>, Vec<usize>) {
    let mut frames = eh_frame::Writer::new(kind, target.endian, target.address_size());
    let offsets = cfi.iter().map(|cfi| frames.add(&cfi.fde, cfi.start, cfi.size));
    let offsets = offsets.collect();
    (frames.bytes, offsets)
}
