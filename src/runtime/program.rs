//! The programs that have a runtime in them: how to know one, and what makes it report its code.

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
}

pub const PROGRAM: Program =
    Program { name: "", binaries: &[], switch: "", cut_dump_advice: None, interpreter: None };

/// An interpreter that is reported as JIT code, and hides the functions that it runs.
pub struct Interpreter {
    /// Whether a name is that of a part of it.
    pub is_part: fn(&[u8]) -> bool,
    /// Whether a name is that of a function that it runs, which only `switch` puts in a dump.
    pub is_interpreted: fn(&[u8]) -> bool,
    pub switch: &'static str,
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
