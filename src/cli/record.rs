//! `jitinject record`.

use std::fs;
use std::path::{Path, PathBuf};

use super::console::Console;
use super::inject::{inject_and_tell, options_of, prepare_json};
use super::json::JsonFile;
use super::{FAILURE, args, bad_usage, child, clean_up_on_signal, console};
use crate::api::{Error, Options};
use crate::command::record::{
    Agent, Outcome, PYTHON, PerfArguments, ProfileFolder, Recorded, Request, Switches, record,
};
use crate::os::{Access, Folder, open_regular, signals};
use crate::read::binaries::usual_caches;

pub fn run(arguments: args::Record) -> anyhow::Result<u8> {
    let request = request_of(&arguments)?;
    let json = check_outputs(&arguments, &request)?;
    let recorded = match record(&request, arguments.output.as_deref()) {
        Ok(Outcome::Recorded(recorded)) => recorded,
        Ok(Outcome::Interrupted(signal)) => signals::die_by(signal.as_raw()),
        Err(error) => {
            let program = arguments.command.first().map(Path::new);
            return child::not_run(JsonFile::fail(json.as_ref(), error), program);
        }
    };
    let status = recorded.status;
    let own_status = inject(&arguments, &request, recorded, json).unwrap_or_else(|error| {
        console::error(&error);
        FAILURE
    });
    Ok(if status.success() { own_status } else { child::end_like(status) })
}

/// Finds out before the run whether the profile can be written, and leaves no folder behind for the
/// command to see.
fn check_outputs(arguments: &args::Record, request: &Request) -> anyhow::Result<Option<JsonFile>> {
    let claimed = ProfileFolder::claim(arguments.output.as_deref());
    let folder = claimed.map_err(|error| JsonFile::fail(None, error))?;
    let options = injection_options(arguments, request, &folder)?;
    Ok(prepare_json(&arguments.injection, &options).map_err(|error| JsonFile::fail(None, error))?)
}

fn inject(
    arguments: &args::Record,
    request: &Request,
    recorded: Recorded,
    json: Option<JsonFile>,
) -> anyhow::Result<u8> {
    let flags = &arguments.injection;
    Console::new(flags.quiet, flags.verbose).details(|| recorded.notes);
    let folder = recorded.folder.map_err(|error| JsonFile::fail(json.as_ref(), error))?;
    clean_up_on_signal()?;
    let mut options = injection_options(arguments, request, &folder)?;
    if options.buildid_dir.is_none() && request.perf_arguments.fills_buildid_cache() {
        options.buildid_dir = writable_cache();
    }
    inject_and_tell(flags, &options, json, recorded.warnings, &arguments.perf)
}

/// perf's own, through which it finds the ELF files after their folder has moved. Like perf, we do
/// without one that cannot be written.
fn writable_cache() -> Option<PathBuf> {
    let cache = usual_caches().into_iter().next()?;
    let index = cache.join(".build-id");
    fs::create_dir_all(&index).ok()?;
    Folder::open(&index).ok()?.stage(Access::PRIVATE).ok()?;
    Some(cache)
}

fn request_of(arguments: &args::Record) -> anyhow::Result<Request> {
    let mut words = Vec::new();
    for text in &arguments.perf_args {
        let split = shell_words::split(text);
        words.extend(split.map_err(|error| bad_usage(&format!("--perf-args: {error}")))?);
    }
    let program = Path::new(&arguments.command[0]);
    let agent = agent_of(arguments)?;
    let switches = Switches::new(program, &arguments.switch, &arguments.no_switch, agent);
    let call_graph = arguments.call_graph.as_deref();
    let perf_arguments =
        PerfArguments::new(words, call_graph, switches.is_on(PYTHON)).map_err(|flag| {
            bad_usage(&format!(
                "--perf-args cannot have {flag}, as record chooses what perf follows and where it \
                 writes; run perf record yourself, and then jitinject"
            ))
        })?;
    Ok(Request {
        command: arguments.command.clone(),
        perf: arguments.perf.clone(),
        perf_arguments,
        switches,
        force: arguments.injection.search.force,
    })
}

fn agent_of(arguments: &args::Record) -> Result<Agent, Error> {
    match &arguments.jvm_agent {
        Some(path) => {
            open_regular(path)?;
            fs::canonicalize(path).map(Agent::At).map_err(|error| Error::reading(path, error))
        }
        None if arguments.no_jvm_agent => Ok(Agent::None),
        None => Ok(Agent::Ours),
    }
}

fn injection_options(
    arguments: &args::Record,
    request: &Request,
    folder: &ProfileFolder,
) -> anyhow::Result<Options> {
    let mut options = options_of(&arguments.injection, folder.original())?;
    options.output = Some(folder.injected());
    options.elf_dir.get_or_insert_with(|| folder.elf_files());
    options.jit_dirs.push(folder.inputs());
    options.keeps_scripts = true;
    options.only_sampled = !arguments.all_functions;
    options.converts_stacks = request.perf_arguments.chose_dwarf_stacks();
    options.warns_of_cut_stacks = true;
    Ok(options)
}
