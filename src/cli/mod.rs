//! The command line: flags in, and text, JSON and an exit status out. Nothing else prints.

mod args;
mod bundle;
mod capture;
mod child;
mod console;
mod flamegraph;
mod inject;
mod inspect;
mod json;
mod jvm_agent;
mod manual;
mod progress;
mod record;
mod summary;

use std::process::ExitCode;

use anyhow::Context;
use args::{Arguments, Command};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use crate::os::signals;

const FAILURE: u8 = 1;
const BAD_USAGE: u8 = 2;
const NOT_STRICTLY_SOUND: u8 = 3;

pub fn main() -> ExitCode {
    let outcome = Arguments::try_parse().map_err(explain_stray_word).and_then(run);
    ExitCode::from(outcome.unwrap_or_else(|error| match error.downcast_ref::<clap::Error>() {
        Some(usage) if usage.use_stderr() => {
            // It quotes the arguments, so it is escaped like any other message.
            usage.render().to_string().lines().for_each(console::line);
            BAD_USAGE
        }
        Some(help_or_version) => {
            let _ = help_or_version.print();
            0
        }
        None => {
            console::error(&error);
            FAILURE
        }
    }))
}

fn run(arguments: Arguments) -> anyhow::Result<u8> {
    // These pass signals on to their command instead.
    if !matches!(arguments.command, Some(Command::Capture(_) | Command::Record(_))) {
        clean_up_on_signal()?;
    }
    match arguments.command {
        None => inject::run(arguments.inject),
        Some(Command::Record(arguments)) => record::run(*arguments),
        Some(Command::Flamegraph(arguments)) => flamegraph::run(arguments),
        Some(Command::Inspect(arguments)) => inspect::run(arguments),
        Some(Command::Bundle(arguments)) => bundle::run(arguments),
        Some(Command::Capture(arguments)) => capture::run(arguments),
        Some(Command::JvmAgent { file }) => jvm_agent::run(&file),
        Some(Command::Man) => console::print(manual::man_page).map(|()| 0),
        Some(Command::Completions { shell }) => {
            console::print(|out| manual::completions(shell, out)).map(|()| 0)
        }
    }
}

fn clean_up_on_signal() -> anyhow::Result<()> {
    signals::clean_up_on_signal().context("cannot set up the handling of signals")
}

/// clap takes any word without a flag for a subcommand, but it is more likely a file.
fn explain_stray_word(error: clap::Error) -> anyhow::Error {
    let word = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
    let is_typo = error.get(ContextKind::SuggestedSubcommand).is_some();
    match word.filter(|word| !is_typo && Arguments::command().find_subcommand(word).is_none()) {
        Some(word) => bad_usage(&format!(
            "'{word}' is no command; give the recording with -i and the output with -o"
        )),
        None => error.into(),
    }
}

fn bad_usage(message: &str) -> anyhow::Error {
    Arguments::command().error(ErrorKind::ArgumentConflict, message).into()
}

fn status(is_strict: bool, has_faults: bool) -> u8 {
    if is_strict && has_faults { NOT_STRICTLY_SOUND } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Arguments::command().debug_assert();
    }
}
