//! CPython, and the JIT compilers that are loaded into it.

use super::{Identity, Instance, PROGRAM, Program, Runtime, UNKNOWN};

pub const RUNTIME: Runtime = Runtime {
    programs: &[
        Program {
            name: "Numba",
            binaries: &["libllvmlite"],
            switch: "Numba reports its code only with NUMBA_ENABLE_PROFILING=1 and an LLVM that was built \
                with LLVM_USE_PERF, and its usual packages report none",
            ..PROGRAM
        },
        Program {
            name: "CinderX",
            binaries: &["_cinderx"],
            switch: "run CinderX with CINDERX_JIT_PERF_MAP=1 and CINDERX_JIT_DUMP_DIR=$PWD",
            ..PROGRAM
        },
        Program {
            name: "Python",
            binaries: &["python", "libpython"],
            switch: "Python names its functions in DWARF stacks from 3.13 on, with -X perf_jit and \
                --call-graph dwarf; before 3.12 it reports none",
            ..PROGRAM
        },
    ],
    grammar: identify,
    ..UNKNOWN
};

/// `perf_map_write_entry` writes `py::QUALIFIED_NAME:FILE`, once for each code object. The lambdas
/// of one function all have one such name.
fn identify(name: &str) -> Option<Identity> {
    let (name, file) = name.strip_prefix("py::")?.split_once(':')?;
    Some(Identity::in_file(name, file, Instance::EachLoad))
}
