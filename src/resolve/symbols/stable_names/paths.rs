//! The part of a file's path that is the same in every checkout.

use std::io::Read;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::os::open_regular;
use crate::resolve::symbols::Symbols;
use crate::runtime::{Scope, TOP_LEVEL};
use crate::util::{limits, printable};

/// Folders that hold packages, besides `node_modules`.
const PACKAGE_FOLDERS: [&str; 3] = ["/site-packages/", "/dist-packages/", "/gems/"];
/// Files that lie at the top of a project, besides a `package.json` with a name.
const PROJECT_FILES: [&str; 5] =
    [".git", "pyproject.toml", "Gemfile", "composer.json", "Project.toml"];
const LONGEST_MANIFEST: u64 = 1 << 20;

#[derive(Default)]
pub struct Projects {
    /// For each folder that was looked at, what to put before the paths below it if it is the top
    /// of a project.
    prefixes: Mutex<FxHashMap<String, Option<String>>>,
    main_script: OnceLock<Option<String>>,
}

impl Projects {
    /// How a scope is shown, unless another would be shown alike.
    pub fn label(&self, symbols: &Symbols, scope: &Scope) -> String {
        match scope {
            Scope::None => String::new(),
            Scope::File(path) => self.short_path(symbols, path),
            Scope::Method { parameters, .. } => parameters.clone(),
        }
    }

    fn short_path(&self, symbols: &Symbols, path: &str) -> String {
        if let Some(short) = in_package(path).or_else(|| without_host(path)) {
            return short.to_owned();
        }
        if let Some(short) = self.in_project(path) {
            return short;
        }
        let main_script = self.main_script.get_or_init(|| main_script(symbols));
        let neighbour = main_script.as_deref().filter(|_| path.starts_with('/')).unwrap_or(path);
        path[common_folder(neighbour, path).len()..].to_owned()
    }

    fn in_project(&self, path: &str) -> Option<String> {
        if !path.starts_with('/') || path.len() > limits::FILE_NAME_BYTES {
            return None;
        }
        let mut prefixes = self.prefixes.lock().unwrap_or_else(PoisonError::into_inner);
        for (slash, _) in path.rmatch_indices('/') {
            let (folder, below) = path.split_at(slash + 1);
            if !prefixes.contains_key(folder) {
                prefixes.insert(folder.to_owned(), project_prefix(folder.as_ref()));
            }
            if let Some(prefix) = &prefixes[folder] {
                return Some(format!("{prefix}{below}"));
            }
        }
        None
    }
}

/// A package's name comes first, as it does where the package is installed. That also tells the
/// packages of one workspace apart.
fn project_prefix(folder: &Path) -> Option<String> {
    if let Some(name) = package_name(&folder.join("package.json")) {
        return Some(printable(name.as_bytes()) + "/");
    }
    PROJECT_FILES.iter().any(|name| folder.join(name).exists()).then(String::new)
}

fn package_name(manifest: &Path) -> Option<String> {
    #[derive(Deserialize)]
    struct Manifest {
        name: String,
    }
    let mut text = String::new();
    open_regular(manifest).ok()?.take(LONGEST_MANIFEST).read_to_string(&mut text).ok()?;
    let Manifest { name } = serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()?;
    (!name.is_empty() && name.len() <= limits::FILE_NAME_BYTES).then_some(name)
}

/// The path from the name of an installed package on, or within Python's own library.
fn in_package(path: &str) -> Option<&str> {
    const NODE_MODULES: &str = "/node_modules/";
    // Stores such as `.pnpm` have versions in their folders' names, which an upgrade changes.
    let mut below =
        path.match_indices(NODE_MODULES).map(|(at, _)| &path[at + NODE_MODULES.len()..]);
    if let Some(rest) = below.find(|rest| !rest.starts_with('.')) {
        return Some(rest);
    }
    let below = PACKAGE_FOLDERS.iter().filter_map(|folder| Some(path.rsplit_once(folder)?.1));
    below.min_by_key(|rest| rest.len()).or_else(|| {
        let (_, rest) =
            path.rsplit_once("/lib/python3.").or_else(|| path.rsplit_once("/lib64/python3."))?;
        Some(rest.split_once('/')?.1)
    })
}

/// A built-in module such as `node:fs` whole, and the path of a URL.
fn without_host(path: &str) -> Option<&str> {
    if path.starts_with('<') {
        return Some(path);
    }
    let (scheme, rest) = path.split_once(':')?;
    if !scheme.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-') {
        return None;
    }
    match rest.strip_prefix("//") {
        Some(rest) => Some(rest.split_once('/').map_or(rest, |(_, path)| path)),
        None => Some(path),
    }
}

/// The first script outside all packages, if the runtime reported its top-level code first.
fn main_script(symbols: &Symbols) -> Option<String> {
    for load in symbols.used_loads() {
        let identity = symbols.identity(load);
        let Scope::File(path) = identity.scope else { continue };
        if path.starts_with('/') && in_package(&path).is_none() {
            return (identity.name == TOP_LEVEL).then_some(path);
        }
    }
    None
}

/// The start of both paths, up to and including the last slash that they share.
pub fn common_folder<'path>(one: &'path str, other: &str) -> &'path str {
    let shared = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    &one[..memchr::memrchr(b'/', &one.as_bytes()[..shared]).map_or(0, |slash| slash + 1)]
}
