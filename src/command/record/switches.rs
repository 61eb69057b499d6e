//! Which runtimes the library is to switch on, and the variables that the command gets for it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::library;
use super::protocol::PRELOADED;
use super::staging::Staging;
use crate::os::Mapped;
use crate::runtime;
use crate::util::{path_of, printable};

/// By the names of their `Program`s, which the library uses too.
pub const RUNTIMES: [&str; 8] = ["Node", "Deno", "Bun", JAVA, DOTNET, "Julia", "Erlang", PYTHON];
pub const JAVA: &str = "Java";
pub const DOTNET: &str = ".NET";
pub const PYTHON: &str = "Python";

pub enum Agent {
    Ours,
    /// Absolute, as the JVM can be started in any folder.
    At(PathBuf),
    None,
}

pub struct Switches {
    pub(super) on: Vec<&'static str>,
    /// Those that the user has turned off.
    pub(super) off: Vec<&'static str>,
    pub(super) agent: Agent,
}

impl Switches {
    /// Python's slow a program down, so they are on only if it is `program` or is `asked` for.
    pub fn new(program: &Path, asked: &[String], refused: &[String], agent: Agent) -> Self {
        let (off, mut on): (Vec<_>, Vec<_>) =
            RUNTIMES.into_iter().partition(|name| is_among(name, refused));
        if !is_among(PYTHON, asked) && !is_python(program) {
            on.retain(|&name| name != PYTHON);
        }
        Self { on, off, agent }
    }

    pub fn is_on(&self, runtime: &str) -> bool {
        self.on.contains(&runtime)
    }

    pub(super) fn variables(
        &self,
        program: &Path,
        staging: &Staging,
    ) -> Vec<(&'static str, OsString)> {
        let mut variables = Vec::new();
        if self.on.iter().any(|&name| name != DOTNET) && !is_for_another_machine(program) {
            variables.push(("LD_PRELOAD", preload_list(staging)));
        }
        // With the first of these, the user has asked for files of their own.
        let dotnet = [
            ("DOTNET_PerfMapEnabled", "1".into()),
            // Without it, .NET 10 breaks off its dump at the first block of stubs.
            ("DOTNET_PerfMapStubGranularity", "2".into()),
            ("DOTNET_PerfMapJitDumpPath", staging.files().into()),
        ];
        if self.is_on(DOTNET) && env::var_os(dotnet[0].0).is_none() {
            variables.extend(dotnet.into_iter().filter(|(name, _)| env::var_os(name).is_none()));
        }
        variables
    }

    pub(super) fn notes(&self, variables: &[(&str, OsString)]) -> Vec<String> {
        let mut notes = vec![format!("note: switches are on for {}", self.on.join(", "))];
        for (name, value) in variables {
            let value = printable(value.as_bytes());
            notes.push(format!("note: set {name}={}", shell_words::quote(&value)));
        }
        notes
    }
}

fn is_among(runtime: &str, names: &[String]) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(runtime))
}

/// The user's libraries stay first, as an allocator or a sanitizer must be. That of another
/// `record` goes, or both would claim the files.
fn preload_list(staging: &Staging) -> OsString {
    let inherited = env::var_os("LD_PRELOAD").unwrap_or_default();
    let paths = inherited.as_bytes().split(|byte| b": ".contains(byte)).map(path_of);
    let others = paths.filter(|path| !path.as_os_str().is_empty() && !path.ends_with(PRELOADED));
    let ours = staging.root().join(PRELOADED);
    others.chain([ours.as_path()]).map(Path::as_os_str).collect::<Vec<_>>().join(OsStr::new(":"))
}

fn contents(program: &Path) -> Option<Mapped> {
    Mapped::open(&which::which(program).ok()?).ok()
}

/// Those of the `#!` line, if the file is a script.
fn interpreter_words(file: &[u8]) -> impl Iterator<Item = &Path> {
    let script = file.strip_prefix(b"#!").unwrap_or_default();
    let line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).map(path_of)
}

/// By its name, or by the interpreter in its `#!` line.
fn is_python(program: &Path) -> bool {
    let file = contents(program);
    let words = interpreter_words(file.as_deref().unwrap_or_default());
    let mut commands = words.filter(|word| !is_part_of_env(word));
    [Some(program), commands.next()].into_iter().flatten().any(|command| {
        let name = command.file_name().unwrap_or_default().as_bytes();
        runtime::program_of(&[name]).is_some_and(|program| program.name == PYTHON)
    })
}

fn is_part_of_env(word: &Path) -> bool {
    let bytes = word.as_os_str().as_bytes();
    word.ends_with("env") || bytes.starts_with(b"-") || bytes.contains(&b'=')
}

/// Its loader would complain of the library. The library checks this for the programs after it.
fn is_for_another_machine(program: &Path) -> bool {
    let class_and_machine = |elf: &[u8]| match *elf.first_chunk::<20>()? {
        [0x7f, b'E', b'L', b'F', class, .., low, high] => Some([class, low, high]),
        _ => None,
    };
    let Some(file) = contents(program) else { return false };
    let interpreter = interpreter_words(&file).next().and_then(contents);
    let theirs = class_and_machine(interpreter.as_deref().unwrap_or(&file));
    theirs.is_some() && theirs != class_and_machine(library::PRELOAD)
}
