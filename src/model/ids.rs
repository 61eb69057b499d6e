//! Numbers that must not be mistaken for each other.

use std::fmt;

use index_vec::define_index_type;

define_index_type! { pub struct FunctionId = u32; }
define_index_type! { pub struct JitFileId = u32; }
define_index_type! { pub struct ImageId = u32; }
define_index_type! { pub struct MappedFileId = u32; }
define_index_type! { pub struct SharedId = u32; }
define_index_type! { pub struct LoadId = u32; }
define_index_type! { pub struct ElfId = u32; }

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pid(pub u32);

impl fmt::Display for Pid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}
