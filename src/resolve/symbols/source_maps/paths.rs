//! Turns the URLs of scripts, maps and sources into paths.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use crate::resolve::symbols::file_names;
use crate::util::path_of;

/// The part of `url` after its `SCHEME://HOST/`, if it has one.
fn after_host(url: &[u8]) -> Option<&[u8]> {
    let scheme =
        url.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'-').count();
    let rest = url[scheme..].strip_prefix(b"://")?;
    Some(memchr::memchr(b'/', rest).map_or(b"", |slash| &rest[slash + 1..]))
}

fn decoded(url: &[u8]) -> PathBuf {
    let end = memchr::memchr2(b'?', b'#', url).unwrap_or(url.len());
    path_of(&percent_encoding::percent_decode(&url[..end]).collect::<Vec<_>>()).to_owned()
}

/// A script's path. It is relative if the script came from elsewhere than this file system.
pub fn of_script(script: &[u8]) -> PathBuf {
    match after_host(script) {
        Some(rest) if !script.starts_with(b"file:") => decoded(rest),
        _ => path_of(&file_names::from_url(script, |_| ())).to_owned(),
    }
}

/// The path of the map at `url`, seen from `folder`. One on the network is left only its name.
pub fn of_map(url: &str, folder: &Path) -> PathBuf {
    match after_host(url.as_bytes()) {
        Some(_) if url.starts_with("file:") => of_script(url.as_bytes()),
        Some(rest) => folder.join(decoded(rest).file_name().unwrap_or_default()),
        None => normalised(&folder.join(decoded(url.as_bytes()))),
    }
}

/// The path of a map's `source`. It is relative to one of `folders`: the first in which it exists,
/// or else the first.
pub fn of_source(source: &str, folders: &[PathBuf]) -> Vec<u8> {
    // A build on Windows can leave its own separators.
    let source = source.replace('\\', "/");
    let source = source.as_bytes();
    // Tools differ on whether a source is a path or a URL.
    let spellings = |source| [path_of(source).to_owned(), decoded(source)];
    let path = match after_host(source) {
        Some(_) if source.starts_with(b"file:") => of_script(source),
        // As in `webpack://app/./src/a.ts`, which starts from a folder that the map does not tell.
        Some(rest) => {
            let spellings = spellings(rest);
            let above = folders.iter().flat_map(|folder| folder.ancestors());
            let mut paths = above.flat_map(|folder| within(folder, &spellings));
            paths.find(|it| it.is_file()).unwrap_or_else(|| normalised(path_of(rest)))
        }
        None => {
            let spellings = spellings(source);
            let mut paths = folders.iter().flat_map(|folder| within(folder, &spellings));
            paths.clone().find(|it| it.is_file()).or_else(|| paths.next()).unwrap_or_default()
        }
    };
    path.as_os_str().as_bytes().to_vec()
}

fn within(folder: &Path, paths: &[PathBuf; 2]) -> [PathBuf; 2] {
    paths.each_ref().map(|path| normalised(&folder.join(path)))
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

    #[test]
    fn sources_become_paths() {
        let path = |source| String::from_utf8(of_source(source, &["/no/dist".into()])).unwrap();
        assert_eq!(path("../src/./a.ts"), "/no/src/a.ts");
        assert_eq!(path("/other/a.ts"), "/other/a.ts");
        assert_eq!(path("file:///my%20app/a.ts"), "/my app/a.ts");
        assert_eq!(path("webpack://app/./src/a.ts"), "src/a.ts");
    }

    #[test]
    fn a_map_on_the_network_is_looked_for_on_disk() {
        let path = |url| of_map(url, Path::new("/app"));
        assert_eq!(path("https://example.invalid/maps/a.js.map?v=2"), Path::new("/app/a.js.map"));
        assert_eq!(path("../a%20b.map"), Path::new("/a b.map"));
    }
}
