//! The plain command.

use std::io;
use std::io::IsTerminal;
use std::path::Path;

use anyhow::Context;

use super::console::Console;
use super::json::JsonFile;
use super::{args, bad_usage, json, progress, status, summary};
use crate::api::Options;
use crate::command::inject;
use crate::os::{PathKind, is_same_destination};
use crate::write::buildid_cache;

pub fn run(arguments: args::Inject) -> anyhow::Result<u8> {
    let console = Console::new(arguments.quiet, arguments.verbose);
    let is_strict = arguments.strict;
    let json_path = arguments.json.clone();
    let json_path = json_path.as_deref();
    let options = options_of(arguments)?;
    let output = inject::output_path(&options);
    check_streams(&options.input, &output, json_path)?;
    let mut json =
        json_path.map(|json| JsonFile::prepare(json, &options.input, Some(&output))).transpose()?;

    // In a pipeline the terminal belongs to the recorded program or to perf report.
    let is_piped = PathKind::of(&options.input).is_open() || PathKind::of(&output).is_open();
    let mut details = Vec::new();
    let outcome = progress::with_bar(console.is_watched() && !is_piped, |progress| {
        let verdict = inject::run(&options, json_path.map(|path| (path, json::FLAG)), progress)?;
        json.iter_mut().for_each(|json| json.restrict(verdict.access));
        details = summary::details(&verdict, progress);
        Ok(verdict.report)
    });
    let report = JsonFile::save(json, outcome)?;

    console.details(|| details);
    report.warnings.iter().for_each(|warning| console.warning(warning));
    console.summary(|| summary::verdict(&report, &options, &output));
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
        source_maps: arguments.source_maps,
        force: arguments.search.force,
        input: arguments.input,
    })
}

fn check_streams(input: &Path, output: &Path, json: Option<&Path>) -> anyhow::Result<()> {
    let is_stdout = |path: &Path| {
        PathKind::of(path) == PathKind::Standard
            || is_same_destination(path, "/dev/stdout".as_ref())
                && !is_same_destination(path, "/dev/null".as_ref())
    };
    if is_stdout(output) && json.is_some_and(is_stdout) {
        return Err(bad_usage(
            "the recording and --json cannot both go to standard output; give one a file",
        ));
    }
    if PathKind::of(output) == PathKind::Standard && io::stdout().is_terminal() {
        return Err(bad_usage(
            "a recording cannot be written to a terminal; pipe it, or give -o a file",
        ));
    }
    if PathKind::of(input) == PathKind::Standard && io::stdin().is_terminal() {
        return Err(bad_usage(
            "a recording cannot be read from a terminal; pipe one in, or give -i a file",
        ));
    }
    Ok(())
}
