//! Reads `DebugNonSafepoints` through the tables that HotSpot exports for its debuggers.
//!
//! JVMTI has no call for a flag, and the arguments do not show one that came from a file.

use core::ffi::{CStr, c_char, c_void};

use super::jvmti::Jvmti;
use super::{c_string, hotspot};

/// The bits that tell who set a flag. They are 0 if nobody did.
const ORIGIN: u32 = 0xf;

/// When the compilers record positions between safepoints. Without those, a sample would get the
/// position of the next call or loop end, which is often in another method.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Positions {
    Always,
    /// While an agent listens for compiled methods, as `compute_recording_non_safepoints` decides.
    WithAgent,
    Never,
}

/// `VMStructEntry`
#[repr(C)]
struct Field {
    owner: *const c_char,
    name: *const c_char,
    type_name: *const c_char,
    is_static: i32,
    offset: u64,
    address: *const c_void,
}

/// `VMTypeEntry`
#[repr(C)]
struct Type {
    name: *const c_char,
    superclass: *const c_char,
    traits: [i32; 3],
    size: u64,
}

/// A JVM that is not HotSpot may mean something else by its positions, so it gets `Never`.
pub fn positions(jvmti: Jvmti) -> Positions {
    Tables::of(jvmti).and_then(|tables| tables.positions()).unwrap_or(Positions::Never)
}

/// Each is constant, and ends in an entry without a name.
struct Tables {
    fields: *const Field,
    types: *const Type,
}

impl Tables {
    fn of(jvmti: Jvmti) -> Option<Self> {
        // SAFETY: these are the variables' types, and the strides confirm those of the entries.
        unsafe {
            let field_size: u64 = variable(jvmti, c"gHotSpotVMStructEntryArrayStride")?;
            let type_size: u64 = variable(jvmti, c"gHotSpotVMTypeEntryArrayStride")?;
            if field_size != size_of::<Field>() as u64 || type_size != size_of::<Type>() as u64 {
                return None;
            }
            let fields = variable(jvmti, c"gHotSpotVMStructs")?;
            Some(Self { fields, types: variable(jvmti, c"gHotSpotVMTypes")? })
        }
    }

    fn positions(&self) -> Option<Positions> {
        let size = self.size_of_flag()?;
        let name_at = self.field_of_flag(b"_name")?.offset as usize;
        let value_at = self.field_of_flag(b"_addr")?.offset as usize;
        let bits_at = self.field_of_flag(b"_flags")?.offset as usize;
        // SAFETY: the tables tell where the flags and their fields are, and this flag is a `bool`.
        unsafe {
            let first = *self.field_of_flag(b"flags")?.address.cast::<*const u8>();
            let count = *self.field_of_flag(b"numFlags")?.address.cast::<usize>();
            let flag = (0..count).map(|index| first.add(index * size)).find(|flag| {
                c_string(*flag.add(name_at).cast::<*const c_char>()) == b"DebugNonSafepoints"
            })?;
            if *flag.add(bits_at).cast::<u32>() & ORIGIN == 0 {
                return Some(Positions::WithAgent);
            }
            let is_on = **flag.add(value_at).cast::<*const u8>() != 0;
            Some(if is_on { Positions::Always } else { Positions::Never })
        }
    }

    fn field_of_flag(&self, name: &[u8]) -> Option<&Field> {
        // SAFETY: the walk stops at the last entry, and the names are C strings.
        unsafe {
            let fields = (0..).map(|index| &*self.fields.add(index));
            fields
                .take_while(|field| !field.owner.is_null())
                .find(|field| is_flag(c_string(field.owner)) && c_string(field.name) == name)
        }
    }

    fn size_of_flag(&self) -> Option<usize> {
        // SAFETY: the walk stops at the last entry, and the names are C strings.
        unsafe {
            let types = (0..).map(|index| &*self.types.add(index));
            let mut types = types.take_while(|entry| !entry.name.is_null());
            Some(types.find(|entry| is_flag(c_string(entry.name)))?.size as usize)
        }
    }
}

/// The type was renamed in JDK 11.
fn is_flag(type_name: &[u8]) -> bool {
    type_name == b"JVMFlag" || type_name == b"Flag"
}

/// # Safety
///
/// The JVM's variable of that name must be a `T`.
unsafe fn variable<T: Copy>(jvmti: Jvmti, name: &CStr) -> Option<T> {
    // SAFETY: the caller vouches for it.
    unsafe { hotspot::symbol(jvmti, name).cast::<T>().as_ref().copied() }
}
