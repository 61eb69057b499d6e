//! Data flows one way through `src/`.

use std::fs;
use std::path::Path;

use crate::support::checkout;

/// Each may use only those before it.
const LAYERS: &[&str] = &[
    "preload",
    "util",
    "api",
    "os",
    "format",
    "model",
    "runtime",
    "read/recording",
    "read/jit_file",
    "read/v8_log",
    "read/binaries",
    "read/clock",
    "read/discovery",
    "resolve/ownership",
    "resolve/symbols",
    "resolve/naming",
    "resolve/stacks",
    "resolve/samples",
    "resolve/calls",
    "write/buildid_cache",
    "write/elf",
    "write/plan",
    "write/elf_files",
    "write/mmaps",
    "write/recording",
    "write/call_chains",
    "write/source_view",
    "command",
    "cli",
    "fuzzing",
];

/// Each file's path below `src/`, without `.rs`, and its text.
fn sources(folder: &Path) -> Vec<(String, String)> {
    let read = |path: std::path::PathBuf| {
        if path.is_dir() {
            return sources(&path);
        }
        let name = path.strip_prefix(checkout("src")).unwrap().with_extension("");
        vec![(name.display().to_string(), fs::read_to_string(path).unwrap())]
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| read(entry.unwrap().path())).collect()
}

fn mentions(text: &str, path: &str) -> bool {
    let goes_on = |character: char| character.is_alphanumeric() || character == '_';
    text.match_indices(path).any(|(at, _)| !text[at + path.len()..].starts_with(goes_on))
}

#[test]
fn no_layer_uses_a_later_one() {
    for (file, text) in sources(&checkout("src")) {
        let is_in = |layer: &&str| file == *layer || file.starts_with(&format!("{layer}/"));
        let Some(own) = LAYERS.iter().position(is_in) else {
            let lists_modules = ["lib", "main", "read/mod", "resolve/mod", "write/mod"];
            assert!(lists_modules.contains(&&*file), "{file} is in no layer");
            continue;
        };
        let depth = file.trim_end_matches("/mod").matches('/').count();
        for later in &LAYERS[own + 1..] {
            let mut spellings = vec![format!("crate::{}", later.replace('/', "::"))];
            if let Some((phase, name)) = later.split_once('/')
                && file.starts_with(phase)
            {
                spellings.push("super::".repeat(depth) + name);
            }
            for spelling in spellings {
                assert!(!mentions(&text, &spelling), "{file} uses {spelling}");
            }
        }
    }
}

#[test]
fn the_top_of_src_stays_small() {
    assert!(fs::read_dir(checkout("src")).unwrap().count() <= 15);
}

#[test]
fn formats_name_no_runtime() {
    for (file, text) in sources(&checkout("src/format")) {
        for runtime in
            ["V8", "Node", "HotSpot", "JVM", "LuaJIT", "CPython", "LLVM", "Julia", "HHVM", "PHP"]
        {
            assert!(!mentions(&text, runtime), "{file} names {runtime}");
        }
    }
}
