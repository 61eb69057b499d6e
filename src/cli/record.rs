//! `jitinject record`.

use std::path::Path;

use super::console::Console;
use super::inject::{inject_and_tell, options_of, prepare_json};
use super::json::JsonFile;
use super::{FAILURE, args, bad_usage, child, clean_up_on_signal, console};
use crate::api::{Code, Options, Warning};
use crate::command::record::{Agent, Outcome, PerfArguments, ProfileFolder, Request, record};
use crate::os::signals;
use crate::util::shown;

pub fn run(arguments: args::Record) -> anyhow::Result<u8> {
    let flags = &arguments.injection;
    let request = request_of(&arguments)?;
    let claimed = match &arguments.output {
        Some(path) => ProfileFolder::claim(path),
        None => ProfileFolder::claim_default(),
    };
    let folder = claimed.map_err(|error| JsonFile::fail(None, error))?;
    let options = injection_options(&arguments, &folder)?;
    let json = prepare_json(flags, &options).map_err(|error| JsonFile::fail(None, error))?;

    let recorded = match record(&request, &folder) {
        Ok(Outcome::Recorded(recorded)) => recorded,
        Ok(Outcome::Interrupted(signal)) => {
            folder.give_up();
            signals::die_by(signal.as_raw())
        }
        Err(error) => {
            let program = arguments.command.first().map(Path::new);
            return child::not_run(JsonFile::fail(json.as_ref(), error), program);
        }
    };
    let mut warnings = recorded.warnings;
    if arguments.output.is_none() && !folder.has_default_name() {
        let cause = format!("this run is in {}, as `profile` is taken", shown(folder.path()));
        warnings.push(Warning::new(Code::RECORD_LIMITED, &cause, "choose a folder with -o"));
    }
    folder.keep();
    Console::new(flags.quiet, flags.verbose).details(|| recorded.notes);

    let injected = clean_up_on_signal()
        .and_then(|()| inject_and_tell(flags, &options, json, warnings, &arguments.perf));
    let own_status = injected.unwrap_or_else(|error| {
        console::error(&error);
        FAILURE
    });
    Ok(if recorded.status.success() { own_status } else { child::end_like(recorded.status) })
}

fn request_of(arguments: &args::Record) -> anyhow::Result<Request> {
    let mut words = Vec::new();
    for text in &arguments.perf_args {
        let split = shell_words::split(text);
        words.extend(split.map_err(|error| bad_usage(&format!("--perf-args: {error}")))?);
    }
    let perf_arguments =
        PerfArguments::new(words, arguments.call_graph.clone()).map_err(|flag| {
            bad_usage(&format!(
                "--perf-args cannot have {flag}, as record chooses what perf follows and where it \
             writes; run perf record yourself, and then jitinject"
            ))
        })?;
    Ok(Request {
        command: arguments.command.clone(),
        perf: arguments.perf.clone(),
        perf_arguments,
        agent: match &arguments.jvm_agent {
            Some(path) => Agent::At(path.clone()),
            None if arguments.no_jvm_agent => Agent::None,
            None => Agent::Any,
        },
        unswitched: arguments.no_switch.clone(),
        force: arguments.injection.search.force,
    })
}

fn injection_options(arguments: &args::Record, folder: &ProfileFolder) -> anyhow::Result<Options> {
    let mut options = options_of(&arguments.injection, folder.original())?;
    options.output = Some(folder.injected());
    options.elf_dir.get_or_insert_with(|| folder.elf_files());
    options.jit_dirs.push(folder.inputs());
    options.only_sampled = !arguments.all_functions;
    Ok(options)
}
