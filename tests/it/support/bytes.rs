//! Integers in either byte order.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Endian {
    #[default]
    Little,
    Big,
}

impl Endian {
    pub fn u16(self, bytes: &[u8], offset: usize) -> u16 {
        self.integer(&bytes[offset..offset + 2]) as u16
    }

    pub fn u32(self, bytes: &[u8], offset: usize) -> u32 {
        self.integer(&bytes[offset..offset + 4]) as u32
    }

    pub fn u64(self, bytes: &[u8], offset: usize) -> u64 {
        self.integer(&bytes[offset..offset + 8])
    }

    fn integer(self, bytes: &[u8]) -> u64 {
        let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, append),
            Self::Big => bytes.iter().fold(0, append),
        }
    }
}

/// A growing byte string: `Bytes::new(endian).u32(1).text("name").pad(8).done()`.
#[derive(Clone, Debug)]
pub struct Bytes {
    endian: Endian,
    bytes: Vec<u8>,
}

impl Bytes {
    pub fn new(endian: Endian) -> Self {
        Self { endian, bytes: Vec::new() }
    }

    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.integer(value.into(), 2)
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.integer(value.into(), 4)
    }

    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.integer(value, 8)
    }

    pub fn u64s(&mut self, values: &[u64]) -> &mut Self {
        values.iter().fold(self, |bytes, value| bytes.u64(*value))
    }

    /// The low `width` bytes of `value`.
    pub fn integer(&mut self, value: u64, width: usize) -> &mut Self {
        match self.endian {
            Endian::Little => self.raw(&value.to_le_bytes()[..width]),
            Endian::Big => self.raw(&value.to_be_bytes()[8 - width..]),
        }
    }

    pub fn raw(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.bytes.extend_from_slice(bytes.as_ref());
        self
    }

    /// `text` and a NUL.
    pub fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.raw(text).raw([0])
    }

    /// Zeros up to the next multiple of `alignment`.
    pub fn pad(&mut self, alignment: usize) -> &mut Self {
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), 0);
        self
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn done(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }
}
