//! `jitinject bundle`.

use std::path::{Component, Path};

use super::console::{Console, shell_word};
use super::json::JsonFile;
use super::{args, bad_usage, progress, status};
use crate::command::bundle::{Bundled, Request, bundle, sources_folder};
use crate::read::binaries::usual_caches;
use crate::util::counted;

pub fn run(arguments: args::Bundle) -> anyhow::Result<u8> {
    let console = Console::new(arguments.quiet, arguments.verbose);
    let first = Path::new(&arguments.name).components().next();
    if first != Some(Component::Normal(&arguments.name)) {
        return Err(bad_usage("--name takes a file name, without a folder"));
    }
    let wants_sources = arguments.sources || !arguments.source_dir.is_empty();
    let request = Request {
        injected: arguments.injected,
        folder: arguments.dir,
        name: arguments.name,
        caches: arguments.buildid_dir.into_iter().chain(usual_caches()).collect(),
        is_jit_only: arguments.jit_only,
        source_folders: wants_sources.then_some(arguments.source_dir),
    };
    let copy = request.folder.join(&request.name);
    let prepare = |json| JsonFile::prepare(json, &request.injected, Some(&copy));
    let json = arguments.json.as_deref().map(prepare).transpose()?;

    let outcome = progress::with_bar(console.is_watched(), |progress| bundle(&request, progress));
    let bundled = JsonFile::save(json, outcome)?;

    bundled.warnings.iter().for_each(|warning| console.warning(warning));
    console.summary(|| summary(&bundled, &request, &copy));
    Ok(status(arguments.strict, bundled.warnings.iter().any(|warning| !warning.advisory)))
}

fn summary(bundled: &Bundled, request: &Request, copy: &Path) -> Vec<String> {
    let binaries = counted(bundled.binaries, "ELF file");
    let debug_files = counted(bundled.debug_files, "debug file");
    let mut lines =
        vec![format!("Gathered {binaries} and {debug_files}; {} missing.", bundled.missing.len())];
    if bundled.unchecked > 0 {
        lines.push(format!(
            "  {} could not be checked: the recording has no build id for them.",
            bundled.unchecked
        ));
    }
    if request.source_folders.is_some() {
        let taken = counted(bundled.sources.len() as u64, "source file");
        lines.push(match bundled.missing_sources.as_slice() {
            [] => format!("Took {taken}."),
            all @ [first, ..] => format!("Took {taken}; {} not found, such as {first}.", all.len()),
        });
    }
    let kernel =
        bundled.kallsyms.as_deref().map(|path| format!(" --kallsyms {}", shell_word(path)));
    let kernel = kernel.unwrap_or_default();
    let folder = &request.folder;
    lines.push(format!(
        "Next: perf report -i {} --symfs {}{kernel}",
        shell_word(copy),
        shell_word(folder)
    ));
    if !bundled.sources.is_empty() {
        lines.push(format!(
            "  or: cd {} && perf annotate -i {} --symfs .. --prefix .",
            shell_word(&folder.join(sources_folder(&request.name))),
            shell_word(&Path::new("..").join(&request.name))
        ));
    }
    lines
}
