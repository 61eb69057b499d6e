//! What can be told of the programs that a command will start, before it runs.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::os::Mapped;
use crate::runtime;
use crate::runtime::Program;

/// How much of a shell script is read.
const SCRIPT_BYTES: usize = 64 << 10;
const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "zsh"];

/// The words of a command, those inside its arguments, and those of the scripts that they name.
pub fn of(command: &[OsString]) -> Vec<OsString> {
    let mut words = command.to_vec();
    words.extend(command.iter().flat_map(|argument| split(argument.as_bytes())));
    words.sort();
    words.dedup();
    let file_of = |word: &OsString| {
        let mut paths = locate(word).into_iter().chain([word.into()]);
        paths.find_map(|path| Mapped::open(&path).ok())
    };
    let scripted: Vec<_> =
        words.iter().filter_map(file_of).flat_map(|file| in_script(&file)).collect();
    words.extend(scripted);
    words
}

/// The programs with a runtime that `words` name.
pub fn programs_in(words: &[OsString]) -> Vec<&'static Program> {
    // A source file such as `node.py` is not the program that it is named after.
    let commands = words.iter().map(Path::new).filter(|word| {
        word.extension().is_none_or(|ending| !ending.as_bytes().iter().all(u8::is_ascii_alphabetic))
    });
    let names: Vec<_> = commands.filter_map(Path::file_name).map(OsStr::as_bytes).collect();
    runtime::programs().filter(|program| program.is_among(&names)).collect()
}

/// The file that a shell would run for `word`.
pub fn locate(word: &OsStr) -> Option<PathBuf> {
    if word.as_bytes().contains(&b'/') {
        return Some(PathBuf::from(word)).filter(|path| path.is_file());
    }
    let folders = env::var_os("PATH")?;
    env::split_paths(&folders).map(|folder| folder.join(word)).find(|path| path.is_file())
}

/// A shell script's words without its comments, or another script's interpreter.
fn in_script(file: &Mapped) -> Vec<OsString> {
    let lines = file[..file.len().min(SCRIPT_BYTES)].split(|&byte| byte == b'\n');
    let interpreter = lines.clone().next().and_then(|line| line.strip_prefix(b"#!"));
    let mut words = Vec::from_iter(interpreter.into_iter().flat_map(split));
    let is_shell = |word: &OsString| SHELLS.iter().any(|shell| Path::new(word).ends_with(shell));
    if words.iter().any(is_shell) || file.path().extension() == Some("sh".as_ref()) {
        let code = lines.filter(|line| !line.trim_ascii_start().starts_with(b"#"));
        words.extend(code.flat_map(split));
    }
    words
}

fn split(text: &[u8]) -> impl Iterator<Item = OsString> {
    let parts = text.split(|byte| byte.is_ascii_whitespace() || b";&|()<>'\"`".contains(byte));
    parts.filter(|part| !part.is_empty()).map(|part| OsStr::from_bytes(part).to_owned())
}
