//! PHP.

use super::{PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[Program {
        name: "PHP",
        binaries: &["php", "php-", "libphp"],
        switch: "run PHP with -d opcache.jit_debug=0x20",
        ..PROGRAM
    }],
    ..UNKNOWN
};
