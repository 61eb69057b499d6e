//! Call frame information, taken apart just far enough to give it other addresses.
//!
//! gimli can convert a whole table, but cannot pick one entry from it or change how its addresses
//! are encoded. The instructions hold no addresses, so they are carried over as bytes.

use crate::util::{Cursor, Endian};

const ABSOLUTE: u8 = 0x00;
const PC_RELATIVE: u8 = 0x10;
const PC_RELATIVE_I32: u8 = 0x1b;
/// A CIE is copied for each function that uses it, so a huge one would multiply.
const LONGEST_CIE: usize = 512;

/// A frame description entry with what it needs from its CIE.
#[derive(Clone, Copy)]
pub struct Fde<'data> {
    /// From the start of the section if `is_relative`.
    pub start: u64,
    pub is_relative: bool,
    pub size: u64,
    cie: Cie<'data>,
    instructions: &'data [u8],
}

impl Fde<'_> {
    /// The CFI of code that keeps `rbp` pointing at its caller's, below the return address.
    pub const X86_64_FRAME_POINTER: Self = {
        const RBP: u8 = 6;
        const RETURN_ADDRESS: u8 = 16;
        const MINUS_8: u8 = 0x78;
        const DEFINE_FRAME: u8 = gimli::DW_CFA_def_cfa.0;
        const SAVED: u8 = gimli::DW_CFA_offset.0;
        let cie = Cie {
            version: 1,
            factors: &[1, MINUS_8, RETURN_ADDRESS],
            is_augmented: false,
            address_encoding: ABSOLUTE,
            instructions: &[DEFINE_FRAME, RBP, 16, SAVED | RETURN_ADDRESS, 1, SAVED | RBP, 2],
        };
        Self { start: 0, is_relative: false, size: 0, cie, instructions: &[] }
    };

    /// All that says how to unwind, and nothing that says where.
    pub fn contents(&self) -> [&[u8]; 3] {
        [self.cie.factors, self.cie.instructions, self.instructions]
    }

    /// How many bytes of instructions a copy of it holds.
    pub fn byte_len(&self) -> usize {
        self.cie.instructions.len() + self.instructions.len()
    }
}

#[derive(Clone, Copy)]
struct Cie<'data> {
    version: u8,
    /// Both alignment factors and the return address register, still encoded.
    factors: &'data [u8],
    is_augmented: bool,
    address_encoding: u8,
    instructions: &'data [u8],
}

#[derive(Clone, Copy)]
pub struct Section<'data> {
    pub bytes: &'data [u8],
    pub endian: Endian,
    pub address_size: u8,
}

impl<'data> Section<'data> {
    /// An entry's id, and the rest of it.
    fn entry(&self, offset: usize) -> Option<(u32, Cursor<'data>)> {
        let mut at = Cursor::new(self.bytes.get(offset..)?, self.endian);
        let len = at.u32()?;
        let mut body = Cursor::new(at.take(len as usize)?, self.endian);
        Some((body.u32()?, body))
    }

    /// Each FDE with its offset. `None` if any entry cannot be read.
    pub fn fdes(&self) -> Option<Vec<(usize, Fde<'data>)>> {
        let mut found = Vec::new();
        let mut offset = 0;
        while self.endian.u32(self.bytes, offset).is_some_and(|len| len != 0) {
            let (id, body) = self.entry(offset)?;
            if id != 0 {
                found.push((offset, self.fde_at(offset)?));
            }
            offset += 8 + body.rest().len();
        }
        Some(found)
    }

    pub fn starts_with_cie(&self) -> bool {
        self.cie_at(0).is_some()
    }

    pub fn fde_at(&self, offset: usize) -> Option<Fde<'data>> {
        let (id, mut at) = self.entry(offset)?;
        let cie = self.cie_at((offset + 4).checked_sub(id as usize)?)?;
        let start = self.value(&mut at, cie.address_encoding)?;
        let size = self.value(&mut at, cie.address_encoding)?;
        let (start, is_relative) = match cie.address_encoding & 0xf0 {
            ABSOLUTE => (start, false),
            PC_RELATIVE => (start.wrapping_add(offset as u64 + 8), true),
            _ => return None,
        };
        if cie.is_augmented {
            augmentation_data(&mut at)?;
        }
        Some(Fde { start, is_relative, size, cie, instructions: at.rest() })
    }

    fn cie_at(&self, offset: usize) -> Option<Cie<'data>> {
        let (_, mut at) =
            self.entry(offset).filter(|(id, body)| *id == 0 && body.rest().len() <= LONGEST_CIE)?;
        let version = at.u8().filter(|version| matches!(version, 1 | 3))?;
        let augmentation = at.c_string()?;
        let from_factors = at.rest();
        at.leb128()?;
        at.leb128()?;
        if version == 1 {
            at.take(1)?
        } else {
            at.leb128()?
        };
        let factors = &from_factors[..from_factors.len() - at.rest().len()];
        let mut address_encoding = ABSOLUTE;
        if !augmentation.is_empty() {
            let mut data = Cursor::new(augmentation_data(&mut at)?, self.endian);
            for letter in augmentation.strip_prefix(b"z")? {
                match letter {
                    b'R' => address_encoding = data.u8()?,
                    b'L' => _ = data.u8()?,
                    b'P' => _ = data.u8().and_then(|encoding| self.value(&mut data, encoding))?,
                    _ => {}
                }
            }
        }
        let is_augmented = !augmentation.is_empty();
        Some(Cie { version, factors, is_augmented, address_encoding, instructions: at.rest() })
    }

    fn value(&self, at: &mut Cursor, encoding: u8) -> Option<u64> {
        match (encoding & 0x0f, self.address_size) {
            (0x00, 4) | (0x03, _) => at.u32().map(u64::from),
            (0x00 | 0x04 | 0x0c, _) => at.u64(),
            (0x02, _) => at.u16().map(u64::from),
            (0x0a, _) => at.u16().map(|value| value as i16 as u64),
            (0x0b, _) => at.u32().map(|value| value as i32 as u64),
            _ => None,
        }
    }
}

fn augmentation_data<'data>(at: &mut Cursor<'data>) -> Option<&'data [u8]> {
    let len = at.u8().filter(|len| *len < 0x80)?;
    at.take(len.into())
}

#[derive(Clone, Copy)]
pub enum SectionKind {
    /// `.eh_frame` as linkers write it, for a section at this address.
    Relative(u64),
    /// `.eh_frame` that is right wherever it lies.
    Absolute,
    /// `.debug_frame`.
    Debug,
}

pub struct Writer {
    pub bytes: Vec<u8>,
    kind: SectionKind,
    endian: Endian,
    address_size: u8,
    /// The offset and contents of the last CIE, which the next entry often shares.
    last_cie: (usize, Vec<u8>),
}

impl Writer {
    pub fn new(kind: SectionKind, endian: Endian, address_size: u8) -> Self {
        Self { bytes: Vec::new(), kind, endian, address_size, last_cie: (0, Vec::new()) }
    }

    /// Adds `fde` for `size` bytes of code at `start`, and returns its offset.
    pub fn add(&mut self, fde: &Fde, start: u64, size: u64) -> usize {
        let (id, augmentation, data): (u32, &[u8], &[u8]) = match self.kind {
            SectionKind::Relative(_) => (0, b"zR\0", &[1, PC_RELATIVE_I32]),
            SectionKind::Absolute => (0, b"zR\0", &[1, ABSOLUTE]),
            SectionKind::Debug => (u32::MAX, b"\0", &[]),
        };
        let cie = [&[fde.cie.version], augmentation, fde.cie.factors, data, fde.cie.instructions]
            .concat();
        if cie != self.last_cie.1 {
            self.last_cie = (self.push_entry(id, &cie), cie);
        }

        let offset = self.bytes.len();
        let endian = self.endian;
        let mut body = Vec::new();
        let (start, width) = match self.kind {
            SectionKind::Relative(section) => (start.wrapping_sub(section + offset as u64 + 8), 4),
            SectionKind::Absolute | SectionKind::Debug => (start, self.address_size),
        };
        endian.put_address(&mut body, width, start);
        endian.put_address(&mut body, width, size);
        let cie_pointer = match self.kind {
            SectionKind::Debug => self.last_cie.0,
            SectionKind::Relative(_) | SectionKind::Absolute => {
                body.push(0);
                offset + 4 - self.last_cie.0
            }
        };
        body.extend_from_slice(fde.instructions);
        self.push_entry(cie_pointer as u32, &body)
    }

    fn push_entry(&mut self, id: u32, body: &[u8]) -> usize {
        let offset = self.bytes.len();
        let size = (8 + body.len()).next_multiple_of(self.address_size.into());
        self.endian.put_u32(&mut self.bytes, size as u32 - 4);
        self.endian.put_u32(&mut self.bytes, id);
        self.bytes.extend_from_slice(body);
        self.bytes.resize(offset + size, 0);
        offset
    }
}

/// No copy of `fde` takes more, with its CIE and a search table of its own.
pub fn most_bytes(fde: &Fde) -> usize {
    fde.byte_len() + fde.cie.factors.len() + 128
}

/// The size of what [`search_table`] makes for `count` entries.
pub fn search_table_size(count: usize) -> usize {
    12 + 8 * count
}

/// An `.eh_frame_hdr`. All offsets are from its own start: that of the frames, and for each entry,
/// in order, that of its code and that of its FDE.
pub fn search_table(endian: Endian, frames: u32, entries: &[(u32, u32)]) -> Vec<u8> {
    const U32: u8 = 0x03;
    const TABLE_RELATIVE_I32: u8 = 0x3b;
    let mut table = vec![1, PC_RELATIVE_I32, U32, TABLE_RELATIVE_I32];
    let pairs = entries.iter().flat_map(|&(code, fde)| [code, fde]);
    for value in [frames.wrapping_sub(4), entries.len() as u32].into_iter().chain(pairs) {
        endian.put_u32(&mut table, value);
    }
    table
}
