//! The functions that ours hide. Each module here has one, under its name.

use core::ffi::{c_char, c_int, c_void};

use crate::c::Strings;

type Name = *const c_char;
type File = *mut c_void;
type Opaque = *const c_void;

pub type Open = unsafe extern "C" fn(Name, c_int, ...) -> c_int;
pub type Fopen = unsafe extern "C" fn(Name, Name) -> File;
pub type Exec = unsafe extern "C" fn(Name, Strings, Strings) -> c_int;
pub type Spawn = unsafe extern "C" fn(*mut c_int, Name, Opaque, Opaque, Strings, Strings) -> c_int;
#[rustfmt::skip]
type Launch = unsafe extern "C" fn(
    c_int, Strings, c_int, Strings, c_int, Strings, Name, Name, Name, Name, u8, u8, u8, c_int,
) -> c_int;

macro_rules! hidden {
    ($($name:ident: $type:ty;)*) => {
        $(#[allow(non_snake_case)]
        pub mod $name {
            use core::ffi::CStr;
            use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

            use super::*;

            static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());

            #[inline]
            pub fn if_found() -> Option<$type> {
                // SAFETY: it is null, or the C function of that name, which has this type.
                unsafe { core::mem::transmute::<*mut c_void, Option<$type>>(ADDRESS.load(Relaxed)) }
            }

            /// Another library's constructor can need it before ours has run.
            #[inline]
            pub fn get() -> Option<$type> {
                if_found().or_else(find)
            }

            #[cold]
            fn find() -> Option<$type> {
                let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                ADDRESS.store(crate::c::next_symbol(name.ok()?), Relaxed);
                if_found()
            }
        })*

        /// A hook can run in a signal handler or after `vfork`, where `dlsym` must not.
        pub fn find_all() {
            $($name::get();)*
        }
    };
}

hidden! {
    getenv: unsafe extern "C" fn(Name) -> Name;
    open: Open;
    open64: Open;
    fopen: Fopen;
    fopen64: Fopen;
    fdopen: unsafe extern "C" fn(c_int, Name) -> File;
    fwrite: unsafe extern "C" fn(*const u8, usize, usize, File) -> usize;
    fputc: unsafe extern "C" fn(c_int, File) -> c_int;
    fclose: unsafe extern "C" fn(File) -> c_int;
    execve: Exec;
    execvpe: Exec;
    fexecve: unsafe extern "C" fn(c_int, Strings, Strings) -> c_int;
    posix_spawn: Spawn;
    posix_spawnp: Spawn;
    JLI_Launch: Launch;
}
