//! Finds what the JVM's library exports besides JNI and JVMTI.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr;

use super::jvmti::Jvmti;

/// `RTLD_LAZY | RTLD_NOLOAD`
const IF_LOADED: c_int = 1 | 4;

/// `Dl_info`
#[repr(C)]
struct Library {
    path: *const c_char,
    rest: [usize; 3],
}

unsafe extern "C" {
    fn dladdr(address: *const c_void, library: *mut Library) -> c_int;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Null if it has none of that name.
pub fn symbol(jvmti: Jvmti, name: &CStr) -> *mut c_void {
    let mut library = Library { path: ptr::null(), rest: [0; 3] };
    // SAFETY: `dladdr` fills in the path of a library that stays loaded.
    unsafe {
        if dladdr(jvmti.address_in_jvm(), &mut library) == 0 {
            return ptr::null_mut();
        }
        let jvm = dlopen(library.path, IF_LOADED);
        if jvm.is_null() { jvm } else { dlsym(jvm, name.as_ptr()) }
    }
}
