//! Where perf's build-id cache is, by its variables and configuration files, and the paths in it.

use std::env;
use std::path::{Component, Path, PathBuf};

use crate::os::Mapped;

/// `$PERF_BUILDID_DIR`, then the cache that perf uses for this user.
///
/// perf's `set_buildid_dir` sets that variable for its scripts and never reads it, but harnesses
/// set it to say where they want the cache.
pub fn usual_caches() -> Vec<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = variable("HOME");
    let configurations = match variable("PERF_CONFIG") {
        Some(only) => vec![only],
        None => home
            .iter()
            .map(|home| home.join(".perfconfig"))
            .chain(["/etc/perfconfig".into()])
            .collect(),
    };
    let configured =
        |path: &PathBuf| configured_folder(&String::from_utf8_lossy(&Mapped::open(path).ok()?));
    let perfs_own =
        configurations.iter().find_map(configured).or_else(|| Some(home?.join(".debug")));
    variable("PERF_BUILDID_DIR").into_iter().chain(perfs_own).collect()
}

/// The last `dir` in the `[buildid]` sections of a perf configuration file.
fn configured_folder(configuration: &str) -> Option<PathBuf> {
    let mut is_in_section = false;
    let mut found = None;
    for line in configuration.lines() {
        let line = line.split(['#', ';']).next().unwrap_or_default().trim();
        if line.starts_with('[') {
            is_in_section = line.eq_ignore_ascii_case("[buildid]");
        } else if let Some((key, value)) = line.split_once('=')
            && is_in_section
            && key.trim().eq_ignore_ascii_case("dir")
        {
            found = Some(value.trim().trim_matches('"'));
        }
    }
    found.filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// `.build-id/` and the id, split after its first byte.
pub fn link_of(build_id: &[u8]) -> PathBuf {
    let (first, rest) = build_id.split_at(build_id.len().min(1));
    [".build-id", &hex::encode(first), &hex::encode(rest)].iter().collect()
}

/// `path` as a relative one that cannot climb out of the folder that it is joined to.
pub fn below_root(path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir => {
                inside = inside.parent().map(Path::to_owned).unwrap_or_default()
            }
            _ => {}
        }
    }
    inside
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_cannot_climb_out() {
        assert_eq!(below_root("/../../a/./b/../c".as_ref()), Path::new("a/c"));
        assert_eq!(below_root("a/../..".as_ref()), Path::new(""));
    }

    #[test]
    fn only_the_buildid_section_names_the_cache() {
        let text = "[buildid]\n# dir = /old\n\tdir = \"/my cache\" ; note\n[other]\ndir = /no\n";
        assert_eq!(configured_folder(text), Some("/my cache".into()));
        assert_eq!(configured_folder("[other]\ndir = /no\n"), None);
    }
}
