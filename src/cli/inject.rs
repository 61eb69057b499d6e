//! The plain command.

use std::io;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::console::Console;
use super::json::JsonFile;
use super::{args, bad_usage, json, progress, status, summary};
use crate::api::{Options, Result, Warning};
use crate::command::inject::{self, Reporting};
use crate::os::{PathKind, file_id, id_at, is_same_destination, standard_input};
use crate::read::binaries::usual_caches;

const DEFAULT_INPUT: &str = "perf.data";

pub fn run(arguments: args::Inject) -> anyhow::Result<u8> {
    let flags = &arguments.injection;
    let output = named_output(&arguments);
    let options = Options { output, ..options_of(flags, named_input(&arguments))? };
    check_streams(&options.input, &inject::output_path(&options), flags.json.as_deref())?;
    let json = prepare_json(flags, &options)?;
    inject_and_tell(flags, &options, json, Vec::new(), "perf".as_ref())
}

fn named_input(arguments: &args::Inject) -> PathBuf {
    if let Some(input) = &arguments.input {
        return input.clone();
    }
    if arguments.jit && has_standard_input() { "-".into() } else { DEFAULT_INPUT.into() }
}

/// A job that is given no input, as by cron, gets /dev/null.
fn has_standard_input() -> bool {
    let Ok(input) = standard_input().and_then(|input| input.metadata()) else { return false };
    !io::stdin().is_terminal() && Some(file_id(&input)) != id_at("/dev/null".as_ref())
}

fn named_output(arguments: &args::Inject) -> Option<PathBuf> {
    if arguments.output.is_some() {
        return arguments.output.clone();
    }
    let prints_json = arguments.injection.json.as_deref().is_some_and(is_stdout);
    (arguments.jit && !io::stdout().is_terminal() && !prints_json).then(|| "-".into())
}

pub fn prepare_json(flags: &args::Injection, options: &Options) -> Result<Option<JsonFile>> {
    let output = inject::output_path(options);
    let prepare = |path| JsonFile::prepare(path, &options.input, Some(&output));
    flags.json.as_deref().map(prepare).transpose()
}

/// Injects, reports, and returns the exit status. `warnings` are added to those of the run.
/// `perf` is one that can read the recording.
pub fn inject_and_tell(
    flags: &args::Injection,
    options: &Options,
    mut json: Option<JsonFile>,
    warnings: Vec<Warning>,
    perf: &Path,
) -> anyhow::Result<u8> {
    let console = Console::new(flags.quiet, flags.verbose);
    let output = inject::output_path(options);
    let saved_at = flags.json.as_deref().map(|path| (path, json::FLAG));
    let reporting = Reporting { saved_at, is_read: saved_at.is_some() || console.has_summary() };

    // In a pipeline the terminal belongs to the recorded program or to perf report.
    let is_piped = PathKind::of(&options.input).is_open() || PathKind::of(&output).is_open();
    let mut details = Vec::new();
    let result = progress::with_bar(console.is_watched() && !is_piped, |progress| {
        let mut outcome = inject::run(options, reporting, progress)?;
        json.iter_mut().for_each(|json| json.restrict(outcome.access));
        details = summary::details(&outcome, progress);
        outcome.report.warnings.extend(warnings.iter().cloned());
        Ok(outcome.report)
    });
    if result.is_err() {
        // They may be the cause.
        warnings.iter().for_each(|warning| console.warning(warning));
    }
    let report = JsonFile::save(json, result)?;

    console.details(|| details);
    report.warnings.iter().for_each(|warning| console.warning(warning));
    console.summary(|| summary::of(&report, options, &output, perf));
    Ok(status(flags.strict, !report.is_complete()))
}

pub fn options_of(flags: &args::Injection, input: PathBuf) -> anyhow::Result<Options> {
    let no_cache = "--buildid-cache needs HOME or PERF_BUILDID_DIR; set one, or use --buildid-dir";
    let perfs_own = flags
        .buildid_cache
        .then(|| usual_caches().into_iter().next().context(no_cache))
        .transpose()?;
    Ok(Options {
        input,
        output: None,
        jit_dirs: flags.search.jit_dir.clone(),
        elf_dir: flags.elf_dir.clone(),
        buildid_dir: flags.buildid_dir.clone().or(perfs_own),
        only_sampled: flags.only_sampled,
        pack: flags.pack,
        by_function: flags.by_function,
        source_maps: flags.source_maps,
        force: flags.search.force,
        converts_stacks: false,
        warns_of_cut_stacks: false,
        keeps_scripts: false,
    })
}

fn is_stdout(path: &Path) -> bool {
    PathKind::of(path) == PathKind::Standard
        || is_same_destination(path, "/dev/stdout".as_ref())
            && !is_same_destination(path, "/dev/null".as_ref())
}

fn check_streams(input: &Path, output: &Path, json: Option<&Path>) -> anyhow::Result<()> {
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
