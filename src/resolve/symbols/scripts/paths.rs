//! Turns the URLs of scripts, maps and sources into paths.

use std::ffi::{OsStr, OsString};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::disk::Disk;
use crate::resolve::symbols::file_names;
use crate::util::path_of;

/// The host and the path of `SCHEME://HOST/PATH`. webpack's hosts are the names of packages, which
/// may be `@scope/name`.
fn split_url(url: &[u8]) -> Option<(&[u8], &[u8])> {
    let scheme =
        url.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
    let rest = url[scheme..].strip_prefix(b"://")?;
    let slash = memchr::memchr_iter(b'/', rest).nth(rest.starts_with(b"@").into());
    Some(slash.map_or((rest, b""), |slash| (&rest[..slash], &rest[slash + 1..])))
}

fn decoded(url: &[u8]) -> PathBuf {
    let end = memchr::memchr2(b'?', b'#', url).unwrap_or(url.len());
    path_of(&percent_encoding::percent_decode(&url[..end]).collect::<Vec<_>>()).to_owned()
}

/// `path` with `ending` added to its name.
pub fn with_ending(path: &Path, ending: &str) -> PathBuf {
    [path.as_os_str(), OsStr::new(ending)].into_iter().collect::<OsString>().into()
}

/// A script's path. It is relative if the script came from elsewhere than this file system.
pub fn of_script(script: &[u8]) -> PathBuf {
    match split_url(script) {
        Some((_, rest)) if !script.starts_with(b"file:") => decoded(rest),
        _ => path_of(&file_names::from_url(script, |_| ())).to_owned(),
    }
}

/// The path of the map at `url`, seen from `folder`. One on the network is left only its name.
pub fn of_map(url: &str, folder: &Path) -> PathBuf {
    match split_url(url.as_bytes()) {
        Some(_) if url.starts_with("file:") => of_script(url.as_bytes()),
        Some((_, rest)) => folder.join(decoded(rest).file_name().unwrap_or_default()),
        None => normalised(&folder.join(decoded(url.as_bytes()))),
    }
}

/// The path of a map's `source`, whose text may be known. It is relative to one of `folders`: the
/// first in which it exists, or else the first.
pub fn of_source(source: &str, text: Option<&str>, folders: &[PathBuf], disk: &Disk) -> PathBuf {
    // A build on Windows can leave its own separators.
    let source = source.replace('\\', "/");
    if source.starts_with("file://") {
        return of_script(source.as_bytes());
    }
    if let Some((package, path)) = split_url(source.as_bytes()) {
        return Packaged { package, path: without_layer(path), text }.find(folders, disk);
    }
    let mut paths = folders.iter().flat_map(|folder| within(folder, source.as_bytes()));
    let existing = paths.clone().find(|path| disk.find(path).is_some());
    existing.or_else(|| paths.next()).unwrap_or_else(|| normalised(Path::new(&source)))
}

/// webpack puts the name of a module's layer before its path, as in `(rsc)/./app/page.js`.
fn without_layer(path: &[u8]) -> &[u8] {
    match memchr::memmem::find(path, b")/.") {
        Some(end) if path.starts_with(b"(") => &path[end + 2..],
        _ => path,
    }
}

/// A source such as `webpack://shop/./src/a.ts`, which starts from a folder that the map does not
/// tell.
struct Packaged<'a> {
    package: &'a [u8],
    path: &'a [u8],
    text: Option<&'a str>,
}

impl Packaged<'_> {
    fn find(&self, folders: &[PathBuf], disk: &Disk) -> PathBuf {
        for root in folders.iter().flat_map(|folder| folder.ancestors()) {
            let paths = within(root, self.path);
            if let Some(path) = paths.iter().find(|path| self.is_at(path, root, disk)) {
                return path.clone();
            }
            // What lies above belongs to whoever installed it.
            if is_installed_package(root) {
                return normalised(&root.join(decoded(self.path)));
            }
        }
        normalised(&path_of(self.package).join(decoded(self.path)))
    }

    fn is_at(&self, path: &Path, root: &Path, disk: &Disk) -> bool {
        let Some(file) = disk.find(path) else { return false };
        let is_of_another = package_name(root, disk)
            .is_some_and(|name| !self.package.is_empty() && name.as_bytes() != self.package);
        if !is_of_another {
            return true;
        }
        // A library may be built under another name than its package's.
        let Some((text, bytes)) = self.text.zip(disk.read(&file).ok()) else { return false };
        let saved = String::from_utf8_lossy(&bytes);
        let [one, other] = [text, &saved].map(|it| it.trim_start_matches('\u{feff}').lines());
        one.eq(other)
    }
}

fn is_installed_package(folder: &Path) -> bool {
    let mut above = folder.iter().rev().map(OsStr::as_encoded_bytes);
    match (above.next(), above.next(), above.next()) {
        (Some(name), Some(b"node_modules"), _) => !name.starts_with(b"@"),
        (_, Some(scope), Some(b"node_modules")) => scope.starts_with(b"@"),
        _ => false,
    }
}

fn package_name(folder: &Path, disk: &Disk) -> Option<String> {
    #[derive(Deserialize)]
    struct Manifest {
        name: String,
    }
    let json = disk.read(&disk.find(&folder.join("package.json"))?).ok()?;
    let json = json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&json);
    Some(serde_json::from_slice::<Manifest>(json).ok()?.name)
}

/// Tools differ on whether a source is a path or a URL.
fn within(folder: &Path, source: &[u8]) -> [PathBuf; 2] {
    [path_of(source), &decoded(source)].map(|path| normalised(&folder.join(path)))
}

/// Without `.`, and without `..` where a folder precedes it, as in a URL.
fn normalised(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if result.file_name().is_some() => {
                result.pop();
            }
            _ => result.push(component),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Options;

    fn path(source: &str, folder: &str) -> String {
        let disk = Disk::new(&Options::new("/no/perf.data"), None);
        of_source(source, None, &[folder.into()], &disk).display().to_string()
    }

    #[test]
    fn sources_become_paths() {
        assert_eq!(path("../src/./a.ts", "/no/dist"), "/no/src/a.ts");
        assert_eq!(path("/other/a.ts", "/no/dist"), "/other/a.ts");
        assert_eq!(path("file:///my%20app/a.ts", "/no/dist"), "/my app/a.ts");
        assert_eq!(path("webpack://app/./src/a.ts?1f", "/no/dist"), "app/src/a.ts");
        assert_eq!(path("webpack-internal:///(rsc)/./src/a.ts", "/no/dist"), "src/a.ts");
    }

    #[test]
    fn the_sources_of_an_installed_package_stay_in_it() {
        for package in ["lib", "@acme/lib"] {
            let root = format!("/no/node_modules/{package}");
            let found = path(&format!("webpack://{package}/./src/a.ts"), &format!("{root}/dist"));
            assert_eq!(found, format!("{root}/src/a.ts"));
        }
    }

    #[test]
    fn a_map_on_the_network_is_looked_for_on_disk() {
        let path = |url| of_map(url, Path::new("/app"));
        assert_eq!(path("https://example.invalid/maps/a.js.map?v=2"), Path::new("/app/a.js.map"));
        assert_eq!(path("../a%20b.map"), Path::new("/a b.map"));
    }
}
