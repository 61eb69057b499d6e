//! CPython, and the JIT compilers that are loaded into it.

use super::{Identity, Instance, PROGRAM, Program, Runtime, Setup, UNKNOWN, Variable};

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
            shortfall: |setup| {
                (!has_cinderx_switches(setup)).then_some((
                    "cannot compile while CPython's perf support is on",
                    "set CINDERX_JIT_PERF_MAP=1, which keeps that off, or add --no-switch python",
                ))
            },
            ..PROGRAM
        },
        Program {
            name: "Python",
            binaries: &["python", "libpython"],
            switch: "Python names its functions in DWARF stacks from 3.13 on, with -X perf_jit and \
                --call-graph dwarf; before 3.12 it reports none",
            environment,
            shortfall,
            without_dump,
            needs_dwarf: true,
            ..PROGRAM
        },
    ],
    grammar: identify,
    ..UNKNOWN
};

/// `config_init_perf_profiling` lets the second, which is new in 3.13, override the first.
fn environment(setup: &Setup) -> Vec<Variable> {
    // CPython's trampolines and CinderX both need to be the one that evaluates frames.
    if has_cinderx_switches(setup) {
        return Vec::new();
    }
    let mut variables = vec![Variable::new("PYTHONPERFSUPPORT", "1")];
    if setup.has_dwarf_stacks {
        variables.push(Variable::new("PYTHON_PERF_JIT_SUPPORT", "1"));
    }
    variables
}

fn has_cinderx_switches(setup: &Setup) -> bool {
    setup.mentions("CINDERX_JIT")
}

fn shortfall(setup: &Setup) -> Option<(&'static str, &'static str)> {
    (!setup.has_dwarf_stacks).then_some((
        "shows its functions in these stacks only if it was built with frame pointers",
        "if they are missing, use Python 3.13 or later and add --call-graph dwarf",
    ))
}

fn without_dump(setup: &Setup) -> Option<(&'static str, &'static str)> {
    (setup.has_dwarf_stacks && !has_cinderx_switches(setup)).then_some((
        "wrote no jitdump, so its stacks show at most the innermost Python function",
        "use Python 3.13 or later, without -E or -I",
    ))
}

/// `perf_map_write_entry` writes `py::QUALIFIED_NAME:FILE`, once for each code object. The lambdas
/// of one function all have one such name.
fn identify(name: &str) -> Option<Identity> {
    let (name, file) = name.strip_prefix("py::")?.split_once(':')?;
    Some(Identity::in_file(name, file, Instance::EachLoad))
}
