//! `jitinject bundle`.

use std::path::Path;

use super::console::{Console, shell_word};
use super::json::JsonFile;
use super::{args, progress, status};
use crate::command::bundle::{Bundled, bundle};
use crate::util::counted;
use crate::write::buildid_cache;

pub fn run(arguments: args::Bundle) -> anyhow::Result<u8> {
    let console = Console::new(arguments.quiet, arguments.verbose);
    let injected = &arguments.injected;
    let folder = &arguments.dir;
    let copy = folder.join("perf.data");
    let json =
        arguments.json.map(|json| JsonFile::prepare(&json, injected, Some(&copy))).transpose()?;
    let caches =
        Vec::from_iter(arguments.buildid_dir.into_iter().chain(buildid_cache::perfs_own()));

    let outcome = progress::with_bar(console.is_watched(), |progress| {
        bundle(injected, folder, &caches, progress)
    });
    let bundled = JsonFile::save(json, outcome)?;

    bundled.warnings.iter().for_each(|warning| console.warning(warning));
    console.summary(|| summary(&bundled, folder, &copy));
    Ok(status(arguments.strict, bundled.warnings.iter().any(|warning| !warning.advisory)))
}

fn summary(bundled: &Bundled, folder: &Path, copy: &Path) -> Vec<String> {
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
    let kernel =
        bundled.kallsyms.as_deref().map(|path| format!(" --kallsyms {}", shell_word(path)));
    let kernel = kernel.unwrap_or_default();
    lines.push(format!(
        "Next: perf report -i {} --symfs {}{kernel}",
        shell_word(copy),
        shell_word(folder)
    ));
    lines
}
