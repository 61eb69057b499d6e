//! Checked reads and plain writes of integers in either byte order.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Endian {
    Little,
    Big,
}

macro_rules! integer_access {
    ($type:ident, $put:ident, $set:ident) => {
        impl Endian {
            #[inline]
            pub fn $type(self, bytes: &[u8], at: usize) -> Option<$type> {
                let raw = *bytes.get(at..)?.first_chunk()?;
                Some(match self {
                    Self::Little => $type::from_le_bytes(raw),
                    Self::Big => $type::from_be_bytes(raw),
                })
            }

            #[inline]
            pub fn $put(self, out: &mut Vec<u8>, value: $type) {
                out.extend_from_slice(&match self {
                    Self::Little => value.to_le_bytes(),
                    Self::Big => value.to_be_bytes(),
                });
            }

            /// Overwrites the integer at `at`, if `bytes` has room for one there.
            #[inline]
            pub fn $set(self, bytes: &mut [u8], at: usize, value: $type) {
                if let Some(old) = bytes.get_mut(at..).and_then(<[u8]>::first_chunk_mut) {
                    *old = match self {
                        Self::Little => value.to_le_bytes(),
                        Self::Big => value.to_be_bytes(),
                    };
                }
            }
        }

        impl Cursor<'_> {
            #[inline]
            pub fn $type(&mut self) -> Option<$type> {
                self.endian.$type(self.take(size_of::<$type>())?, 0)
            }
        }
    };
}

integer_access!(u16, put_u16, set_u16);
integer_access!(u32, put_u32, set_u32);
integer_access!(u64, put_u64, set_u64);

impl Endian {
    pub const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    /// The byte order in which `bytes` starts with `magic`.
    pub fn of_magic(bytes: &[u8], magic: u32) -> Option<Self> {
        [Self::Little, Self::Big].into_iter().find(|endian| endian.u32(bytes, 0) == Some(magic))
    }

    /// Writes an address of `size` bytes, which is 4 or 8.
    pub fn put_address(self, out: &mut Vec<u8>, size: u8, value: u64) {
        if size == 4 { self.put_u32(out, value as u32) } else { self.put_u64(out, value) }
    }
}

/// Reads forwards through borrowed bytes. A read past the end gives `None`.
#[derive(Clone, Copy)]
pub struct Cursor<'data> {
    rest: &'data [u8],
    endian: Endian,
}

impl<'data> Cursor<'data> {
    pub fn new(bytes: &'data [u8], endian: Endian) -> Self {
        Self { rest: bytes, endian }
    }

    pub fn rest(&self) -> &'data [u8] {
        self.rest
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Option<&'data [u8]> {
        let (head, rest) = self.rest.split_at_checked(len)?;
        self.rest = rest;
        Some(head)
    }

    /// Takes `count` items of `size` bytes, where the count is untrusted.
    #[inline]
    pub fn items(&mut self, count: u64, size: usize) -> Option<&'data [u8]> {
        self.take(usize::try_from(count).ok()?.checked_mul(size)?)
    }

    pub fn u8(&mut self) -> Option<u8> {
        self.take(1)?.first().copied()
    }

    /// Takes a string and its NUL, and returns the string.
    pub fn c_string(&mut self) -> Option<&'data [u8]> {
        let text = self.take(memchr::memchr(0, self.rest)?)?;
        self.take(1)?;
        Some(text)
    }

    /// Takes one LEB128 number and returns its bytes undecoded.
    pub fn leb128(&mut self) -> Option<&'data [u8]> {
        self.take(self.rest.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1)
    }
}

/// The `len` bytes at `offset`, where both are untrusted.
pub fn slice(bytes: &[u8], offset: u64, len: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(len).ok()?)
}

/// Everything before the first NUL, or all of `bytes`.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// Appends zeros until the length is a multiple of `alignment`.
pub fn pad(out: &mut Vec<u8>, alignment: usize) {
    out.resize(out.len().next_multiple_of(alignment), 0);
}
