//! What an unwinder must know of one address of a process image at one moment.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{BaseAddresses, DebugFrame, UnwindSection};
use index_vec::IndexVec;

use super::End;
use super::binary_cfi::{BinaryCfi, as_debug_frame};
use super::machine::Machine;
use super::row::{Context, Row};
use crate::format::eh_frame::{SectionKind, Writer};
use crate::model::{FunctionId, ImageId, MappedFileId, Moment, UnwindEntry};
use crate::read::binaries::{Binaries, Place};
use crate::read::recording::Mapping;
use crate::resolve::naming::{Attribution, Resolver};
use crate::resolve::ownership::Discovery;
use crate::util::Endian;

pub struct Site {
    pub exit: Exit,
    pub is_code: bool,
    /// False if no call ends here. JIT code is not asked: HotSpot's interpreter pushes return
    /// addresses itself.
    pub may_be_returned_to: bool,
}

/// How to get from a frame to its caller's.
pub enum Exit {
    Cfi(Row),
    FramePointer,
    None(End),
}

impl Site {
    fn of_code(exit: Exit) -> Self {
        Self { exit, is_code: true, may_be_returned_to: true }
    }

    /// Whether it is where a signal handler returns to.
    pub fn is_signal_frame(&self) -> bool {
        matches!(&self.exit, Exit::Cfi(row) if row.is_signal_frame)
    }
}

pub struct Sites<'run> {
    pub machine: Machine,
    discovery: &'run Discovery,
    resolver: &'run Resolver<'run>,
    binaries: &'run Binaries<'run>,
    cfi: IndexVec<MappedFileId, OnceLock<Option<Box<BinaryCfi>>>>,
}

impl<'run> Sites<'run> {
    pub fn new(
        machine: Machine,
        discovery: &'run Discovery,
        resolver: &'run Resolver<'run>,
        binaries: &'run Binaries<'run>,
    ) -> Self {
        let cfi = resolver.processes.files.iter().map(|_| OnceLock::new()).collect();
        Self { machine, discovery, resolver, binaries, cfi }
    }

    /// Also tells when the answer holds.
    #[inline(never)]
    pub fn find(
        &self,
        image: ImageId,
        address: u64,
        moment: Moment,
        context: &mut Context,
    ) -> (Site, Range<Moment>) {
        let resolution = self.resolver.resolve(image, address, moment);
        let jit_exit = match resolution.attribution {
            Attribution::Named(id, None) => {
                Some(self.jit_exit(id, address.wrapping_add(resolution.shift), context))
            }
            Attribution::Named(id, Some(_)) | Attribution::Ambiguous(id, _) => {
                let has_cfi = self.discovery.jit_code.functions[id].unwind_entries > 0;
                Some(if has_cfi { Exit::None(End::Lost) } else { Exit::FramePointer })
            }
            Attribution::Unreported => Some(Exit::FramePointer),
            Attribution::Injected(_) | Attribution::NotJit => None,
        };
        let mapping = self.resolver.processes.mapping_at(image, address, moment);
        let mapping = mapping.filter(|mapping| mapping.is_executable);
        let place = mapping.and_then(|mapping| self.binaries.place(mapping, address));
        let site = match (jit_exit, place, mapping.and_then(Mapping::file)) {
            // A runtime can report code that lies in its binary.
            (Some(Exit::FramePointer) | None, Some(place), _) => self.native_site(place, context),
            (Some(exit), ..) => Site::of_code(exit),
            (None, None, Some(file)) if self.binaries.may_be_native(file) => {
                Site::of_code(Exit::None(End::NoBinary(file)))
            }
            (None, None, Some(_)) => Site::of_code(Exit::FramePointer),
            (None, None, None) => Site { is_code: false, ..Site::of_code(Exit::None(End::Lost)) },
        };
        (site, resolution.valid_interval)
    }

    fn jit_exit(&self, id: FunctionId, address: u64, context: &mut Context) -> Exit {
        let jit_code = &self.discovery.jit_code;
        let function = &jit_code.functions[id];
        let file = &self.discovery.files[jit_code.jit_file_id(id)];
        let offset = address.wrapping_sub(function.start);
        if let Some(entry) = file.unwind_entry_at(function, offset) {
            return self.jit_row(&entry, offset, context).map_or(Exit::None(End::Lost), Exit::Cfi);
        }
        if self.machine == Machine::X86_64
            && let Some(row) = python_trampoline(file.raw_name(function), function.size, offset)
        {
            return Exit::Cfi(row);
        }
        if file.code(function).is_some_and(|code| self.machine.gives_up_frame_pointer(code)) {
            return Exit::None(End::Lost);
        }
        Exit::FramePointer
    }

    /// Dumps place their entries in several ways, so gimli gets a copy for a function at 0.
    fn jit_row(&self, entry: &UnwindEntry, offset: u64, context: &mut Context) -> Option<Row> {
        if entry.fde.byte_len() > super::row::LONGEST_ENTRY {
            return None;
        }
        let mut writer = Writer::new(SectionKind::Debug, Endian::Little, 8);
        let at = writer.add(&entry.fde, entry.offset.into(), entry.size.into());
        let section = as_debug_frame(self.machine, &writer.bytes);
        let bases = BaseAddresses::default();
        let fde = section.fde_from_offset(&bases, at.into(), DebugFrame::cie_from_offset).ok()?;
        Row::new(&section, &bases, &fde, offset, context)
    }

    fn native_site(&self, place: Place, context: &mut Context) -> Site {
        let file: &[u8] = &place.binary.file;
        let cfi =
            self.cfi[place.file].get_or_init(|| BinaryCfi::new(self.machine, file).map(Box::new));
        let Some(cfi) = cfi else { return Site::of_code(Exit::None(End::Lost)) };
        let mut site = Site::of_code(match cfi.row(file, place.linked_address, context) {
            Ok(Some(row)) => Exit::Cfi(row),
            Ok(None) => Exit::FramePointer,
            Err(end) => Exit::None(end),
        });
        let code = usize::try_from(place.offset).ok().and_then(|offset| file.get(..=offset));
        site.may_be_returned_to =
            site.is_signal_frame() || code.is_some_and(|code| self.machine.ends_with_call(code));
        site
    }
}

/// CPython 3.12 reports its trampolines in a perf map, so without CFI, and they keep no frame
/// pointer. Each is `sub $8, %rsp; call *%rcx; add $8, %rsp; ret`, after an `endbr64` in some
/// builds. Those that keep one have other sizes.
fn python_trampoline(name: &[u8], size: u32, offset: u64) -> Option<Row> {
    if !name.starts_with(b"py::") || !matches!(size, 11 | 15) {
        return None;
    }
    let bytes_left = u64::from(size).checked_sub(offset)?;
    let is_at_call_or_add = (2..=7).contains(&bytes_left);
    Some(Row::of_plain_x86_frame(if is_at_call_or_add { 16 } else { 8 }))
}
