//! `jitinject bundle`.

use std::path::Path;

use super::console::{Console, shell_word};
use super::json::JsonFile;
use super::{args, progress, status};
use crate::buildid_cache;
use crate::bundle::{Bundled, bundle};
use crate::text::{counted, shown};

pub fn run(arguments: args::Bundle) -> anyhow::Result<u8> {
    let console = Console::new(arguments.quiet, arguments.verbose);
    let (injected, folder) = (&arguments.injected, &arguments.dir);
    let copy = folder.join("perf.data");
    let json =
        arguments.json.map(|json| JsonFile::prepare(&json, injected, Some(&copy))).transpose()?;
    let caches =
        Vec::from_iter(arguments.buildid_dir.into_iter().chain(buildid_cache::perfs_own()));

    let outcome = progress::with_bar(console.is_watched(), |progress| {
        bundle(injected, folder, &caches, &progress)
    });
    let bundled = JsonFile::save(json, outcome)?;

    for missing in &bundled.missing {
        let next_step = match missing.is_from_kernel() {
            true => "bundle as the user who recorded, or name that user's cache with --buildid-dir",
            false => "restore it, or name a cache that has it with --buildid-dir",
        };
        console.warn(
            "bundle-missing",
            &format!("{}: {}; {next_step}", shown(&missing.path), missing.reason),
        );
    }
    if bundled.seems_not_injected {
        let cause = "names a jitdump but maps none of its functions";
        console.warn(
            "not-injected",
            &format!(
                "{}: {cause}; run jitinject on it first, and bundle the result",
                shown(injected)
            ),
        );
    }
    console.summary(|| summary(&bundled, folder, &copy));
    let lacks_files = bundled.missing.iter().any(|missing| !missing.is_from_kernel());
    Ok(status(arguments.strict, lacks_files))
}

fn summary(bundled: &Bundled, folder: &Path, copy: &Path) -> Vec<String> {
    let (binaries, debug_files) =
        (counted(bundled.binaries, "ELF file"), counted(bundled.debug_files, "debug file"));
    let mut lines =
        vec![format!("Gathered {binaries} and {debug_files}; {} missing.", bundled.missing.len())];
    if bundled.unchecked > 0 {
        lines.push(format!(
            "  {} could not be checked: the recording has no build id for them.",
            bundled.unchecked
        ));
    }
    let kernel = bundled
        .kallsyms
        .as_ref()
        .map(|path| format!(" --kallsyms {}", shell_word(path)))
        .unwrap_or_default();
    lines.push(format!(
        "Next: perf report -i {} --symfs {}{kernel}",
        shell_word(copy),
        shell_word(folder)
    ));
    lines
}
