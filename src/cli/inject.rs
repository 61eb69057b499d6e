//! The plain command.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::Context;

use super::console::Console;
use super::json::{JsonFile, is_same_place};
use super::{args, bad_usage, progress, status, summary};
use crate::buildid_cache;
use crate::host::is_standard_stream;
use crate::inject::inject;
use crate::options::Options;

pub fn run(arguments: args::Inject) -> anyhow::Result<u8> {
    let console = Console::new(arguments.quiet, arguments.verbose);
    let is_strict = arguments.strict;
    let options = options_of(arguments)?;
    let output = options.output_path();
    check_streams(&options, &output)?;
    let mut json = options
        .json
        .as_deref()
        .map(|json| JsonFile::prepare(json, &options.input, Some(&output)))
        .transpose()?;

    // In a pipeline the terminal belongs to the recorded program or to perf report.
    let wants_bar =
        console.is_watched() && !is_standard_stream(&options.input) && !is_standard_stream(&output);
    let outcome =
        progress::with_bar(wants_bar, |progress| inject(&Options { progress, ..options.clone() }));
    if let (Some(json), Ok(report)) = (&mut json, &outcome) {
        json.restrict(report.access);
    }
    let report = JsonFile::save(json, outcome)?;

    console.details(|| summary::details(&report));
    report.warnings.iter().for_each(|warning| console.warning(warning));
    console.summary(|| summary::verdict(&report, &options));
    Ok(status(is_strict, !report.is_complete()))
}

fn options_of(arguments: args::Inject) -> anyhow::Result<Options> {
    let no_cache = "--buildid-cache needs HOME or PERF_BUILDID_DIR; set one, or use --buildid-dir";
    let perfs_own = arguments
        .buildid_cache
        .then(|| buildid_cache::perfs_own().context(no_cache))
        .transpose()?;
    Ok(Options {
        output: arguments.output,
        jit_dirs: arguments.search.jit_dir,
        elf_dir: arguments.elf_dir,
        buildid_dir: arguments.buildid_dir.or(perfs_own),
        only_sampled: arguments.only_sampled,
        pack: arguments.pack,
        force: arguments.search.force,
        json: arguments.json,
        ..Options::new(arguments.input)
    })
}

fn check_streams(options: &Options, output: &Path) -> anyhow::Result<()> {
    let is_stdout = |path: &Path| {
        is_standard_stream(path)
            || is_same_place(path, "/dev/stdout".as_ref())
                && !is_same_place(path, "/dev/null".as_ref())
    };
    if is_stdout(output) && options.json.as_deref().is_some_and(is_stdout) {
        return Err(bad_usage(
            "the recording and --json cannot both go to standard output; give one a file",
        ));
    }
    if is_standard_stream(output) && io::stdout().is_terminal() {
        return Err(bad_usage(
            "a recording cannot be written to a terminal; pipe it, or give -o a file",
        ));
    }
    if is_standard_stream(&options.input) && io::stdin().is_terminal() {
        return Err(bad_usage(
            "a recording cannot be read from a terminal; pipe one in, or give -i a file",
        ));
    }
    Ok(())
}
