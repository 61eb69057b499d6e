//! The programs that have a runtime in them: how to know one, and how to make it report its code.

use std::ffi::{OsStr, OsString};
use std::path::Path;

pub struct Program {
    /// What people call it.
    pub name: &'static str,
    /// Its commands, and the files that it maps, without their versions and endings.
    pub binaries: &'static [&'static str],
    /// How to make it report its code.
    pub switch: &'static str,
    /// What to do about a dump that it did not finish, if exiting normally is no cure.
    pub cut_dump_advice: Option<&'static str>,
    pub interpreter: Option<Interpreter>,
    /// The same as `switch`, for every process that inherits an environment.
    pub environment: fn(&Setup) -> Vec<Variable>,
    /// How to ask it first, if some versions stop at a switch that they lack.
    pub trial: Option<Trial>,
    /// What a profile of it lacks in this setup, and the cure.
    pub shortfall: fn(&Setup) -> Option<(&'static str, &'static str)>,
    /// The same if it ran and wrote no jitdump, where this setup should have brought one.
    pub without_dump: fn(&Setup) -> Option<(&'static str, &'static str)>,
    /// Whether its functions show only in stacks that are unwound with DWARF.
    pub needs_dwarf: bool,
    /// The PID in the name of a file that its switches leave besides a dump and a map.
    pub pid_in_log_name: fn(&str) -> Option<u32>,
}

pub const PROGRAM: Program = Program {
    name: "",
    binaries: &[],
    switch: "",
    cut_dump_advice: None,
    interpreter: None,
    environment: |_| Vec::new(),
    trial: None,
    shortfall: |_| None,
    without_dump: |_| None,
    needs_dwarf: false,
    pid_in_log_name: |_| None,
};

/// An interpreter that is reported as JIT code, and hides the functions that it runs.
pub struct Interpreter {
    /// Whether a name is that of a part of it.
    pub is_part: fn(&[u8]) -> bool,
    /// Whether a name is that of a function that it runs, which only `switch` puts in a dump.
    pub is_interpreted: fn(&[u8]) -> bool,
    pub switch: &'static str,
}

/// How a command is going to be recorded.
pub struct Setup<'run> {
    /// Absolute.
    pub dump_folder: &'run Path,
    pub has_dwarf_stacks: bool,
    /// Whether files can be made in the working directory.
    pub can_write_here: bool,
    pub jvm_agent: Option<&'run Path>,
    /// The words of the command and of the scripts that it names.
    pub words: &'run [OsString],
    /// The user's variables, each as `NAME=VALUE`.
    pub inherited: &'run [OsString],
}

impl Setup<'_> {
    pub fn mentions(&self, text: &str) -> bool {
        self.words.iter().chain(self.inherited).any(|word| word.to_string_lossy().contains(text))
    }
}

/// One switch, in an environment variable.
pub struct Variable {
    pub name: &'static str,
    pub value: OsString,
    /// What parts it from the other switches in the variable, if that holds a list.
    pub separator: Option<&'static str>,
    /// A value for the trial that writes no file, if `value` would.
    pub trial_value: Option<&'static str>,
}

impl Variable {
    pub fn new(name: &'static str, value: impl AsRef<OsStr>) -> Self {
        Self { name, value: value.as_ref().to_owned(), separator: None, trial_value: None }
    }

    pub fn in_list(name: &'static str, separator: &'static str, value: impl AsRef<OsStr>) -> Self {
        Self { separator: Some(separator), ..Self::new(name, value) }
    }
}

/// A quick run that fails if the environment has a switch that the program lacks.
pub struct Trial {
    pub commands: &'static [&'static str],
    pub arguments: &'static [&'static str],
    /// Whether so many versions lack the switch that it is not set unless one is seen to take it.
    pub is_required: bool,
}

impl Program {
    pub fn is_among(&self, binaries: &[&[u8]]) -> bool {
        self.binaries.iter().any(|stem| binaries.iter().any(|name| is_named(name, stem)))
    }
}

/// Whether `name` is `stem` with at most a version and an ending. One that ends in `-` is a prefix.
fn is_named(name: &[u8], stem: &str) -> bool {
    match name.strip_prefix(stem.as_bytes()) {
        Some([] | [b'.' | b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]) => true,
        Some(_) => stem.ends_with('-'),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_add_a_version_but_no_letters() {
        for (name, stem) in [
            ("bun", "bun"),
            ("python3.13", "python"),
            ("libruby-3.1.so.3.1.2", "libruby"),
            ("beam.smp", "beam"),
            ("qemu-aarch64", "qemu-"),
        ] {
            assert!(is_named(name.as_bytes(), stem), "{name}");
        }
        for (name, stem) in [("bunzip2", "bun"), ("bundle", "bun"), ("node_exporter", "node")] {
            assert!(!is_named(name.as_bytes(), stem), "{name}");
        }
    }
}
