//! Printing that never panics on a closed stream and never passes a control character on.

use std::fmt::Display;
use std::io;
use std::io::{BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::Context;

use crate::api::{Error, Warning};
use crate::util::{printable, shown};

/// How much goes to standard error.
#[derive(Clone, Copy)]
pub struct Console {
    is_quiet: bool,
    is_verbose: bool,
}

impl Console {
    pub fn new(is_quiet: bool, verbosity: u8) -> Self {
        Self { is_quiet, is_verbose: verbosity > 0 && !is_quiet }
    }

    pub fn is_watched(self) -> bool {
        !self.is_quiet && io::stderr().is_terminal()
    }

    pub fn warning(self, Warning { code, message, .. }: &Warning) {
        if !self.is_quiet {
            line(format_args!("jitinject: warning[{code}]: {message}"));
        }
    }

    pub fn has_summary(self) -> bool {
        self.is_verbose || self.is_watched()
    }

    pub fn summary(self, lines: impl FnOnce() -> Vec<String>) {
        if self.has_summary() {
            lines().iter().for_each(line);
        }
    }

    pub fn details(self, lines: impl FnOnce() -> Vec<String>) {
        if self.is_verbose {
            lines().iter().for_each(line);
        }
    }
}

pub fn error(error: &anyhow::Error) {
    match error.downcast_ref::<Error>() {
        // Its text has its source in it already.
        Some(error) => line(format_args!("jitinject: error: {error}")),
        None => line(format_args!("jitinject: error: {error:#}")),
    }
}

/// One write per line, so that the lines of parallel runs do not mix.
pub fn line(text: impl Display) {
    let _ = io::stderr().write_all((printable(text.to_string().as_bytes()) + "\n").as_bytes());
}

/// Writes to standard output. A reader that has seen enough, as `head` has, is no failure.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("standard output cannot be written"),
    }
}

/// `path` as one word of a shell command.
pub fn shell_word(path: &Path) -> String {
    shell_words::quote(&shown(path)).into_owned()
}
