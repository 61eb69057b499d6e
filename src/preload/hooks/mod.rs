//! The functions that take the place of libc's. In a program that is no runtime, each passes its
//! call on at once.
//!
//! Each is `unsafe` in the way that the C function of its name is.

mod exec;
#[cfg(all(target_arch = "x86_64", target_pointer_width = "64"))]
mod execl;
mod next;
mod stdio;

use core::ffi::{c_char, c_int};
use core::ptr;

use crate::c::{self, Strings};
use crate::runtimes::{self, java};
use crate::staging;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

extern "C" fn start() {
    c::keeping_errno(|| {
        next::find_all();
        staging::locate();
        runtimes::recognise();
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller passes a C string.
    let Some(text) = (unsafe { c::string(name) }) else { return ptr::null() };
    if let Some(switch) = runtimes::variable(text.to_bytes()) {
        return switch.as_ptr();
    }
    match next::getenv::if_found() {
        // SAFETY: the caller's own argument.
        Some(getenv) => unsafe { getenv(name) },
        // An allocator that is starting can ask, and `dlsym` may allocate.
        None => c::variable(text.to_bytes()).map_or(ptr::null(), |value| value.as_ptr().cast()),
    }
}

/// Where `java` and every other tool of a JDK start. The JVM announces options that come from a
/// variable, but not these.
#[unsafe(no_mangle)]
unsafe extern "C" fn JLI_Launch(
    argc: c_int,
    argv: Strings,
    tool_argc: c_int,
    tool_argv: Strings,
    class_path_count: c_int,
    class_path: Strings,
    full_version: *const c_char,
    short_version: *const c_char,
    program: *const c_char,
    launcher: *const c_char,
    is_tool: u8,
    has_wildcards: u8,
    is_windowed: u8,
    ergonomics: c_int,
) -> c_int {
    // SAFETY: the launcher passes its `main`'s arguments, or a list like them, and a C string.
    let (arguments, version) = unsafe { (c::strings(argv), c::string(full_version)) };
    let arguments = arguments.take(argc as usize);
    let longer = java::with_switches(arguments, version.unwrap_or_default(), is_tool != 0);
    let (argc, argv) = longer.map_or((argc, argv), |list| (list.len() as c_int - 1, list.as_ptr()));
    let Some(launch) = next::JLI_Launch::get() else { return 1 };
    // SAFETY: the caller's own arguments, but for a list that lives for ever.
    unsafe {
        launch(
            argc,
            argv,
            tool_argc,
            tool_argv,
            class_path_count,
            class_path,
            full_version,
            short_version,
            program,
            launcher,
            is_tool,
            has_wildcards,
            is_windowed,
            ergonomics,
        )
    }
}
