//! Real recordings of many runtimes, and their checkers, kept in `../shared` beside the checkout.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::harness::skip_even_if_required;
use super::perf::NO_KERNEL_SYMBOLS;
use super::{Perf, Run, Scratch, checkout, need, skip};

/// A path in `../shared`, or a skip.
pub fn shared(path: &str) -> PathBuf {
    let Ok(folder) = checkout("../shared").canonicalize() else {
        skip_even_if_required("../shared is not there")
    };
    folder.join(path).canonicalize().unwrap_or_else(|_| skip(&format!("../shared lacks {path}")))
}

/// Every archive of `../shared/outside`, each unpacked as a subfolder, or a skip.
pub fn outside() -> Scratch {
    let scratch = Scratch::new();
    for entry in fs::read_dir(shared("outside")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().is_some_and(|extension| extension == "zst") {
            unpack(&path, scratch.dir(), 0);
        }
    }
    scratch
}

fn unpack(archive: &Path, folder: &Path, levels_to_strip: u32) {
    need(&["tar"]);
    let mut tar = Command::new("tar");
    tar.args(["-xf", "-", "--no-same-owner", &format!("--strip-components={levels_to_strip}")]);
    let mut tar = tar.current_dir(folder).stdin(Stdio::piped()).spawn().unwrap();
    zstd::stream::copy_decode(File::open(archive).unwrap(), tar.stdin.take().unwrap()).unwrap();
    assert!(tar.wait().unwrap().success(), "cannot unpack {}", archive.display());
}

/// A case of `../shared/corpus` in a scratch folder of its own, which it dereferences to.
#[derive(Debug)]
pub struct Case(Scratch);

impl std::ops::Deref for Case {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Case {
    /// Unpacks the case, or skips.
    pub fn unpack(name: &str) -> Self {
        let archive = shared(&format!("corpus/{name}.tar.zst"));
        let scratch = Scratch::new();
        unpack(&archive, scratch.dir(), 1);
        Self(scratch)
    }

    /// Runs `check-frames` or `check-lines`, which must pass, and gives its counts; or skips.
    #[track_caller]
    pub fn check(&self, checker: &str, perf: &Perf, input: &str, output: &str) -> Value {
        let checker = shared(&format!("tools/{checker}"));
        need(&["python3", "zstd"]);
        // The checkers run only `perf script`.
        let wrapper = self.home().join("perf");
        let script = format!("#!/bin/sh\nexec \"$REAL_PERF\" \"$@\" {NO_KERNEL_SYMBOLS}\n");
        fs::write(&wrapper, script).unwrap();
        fs::set_permissions(&wrapper, Permissions::from_mode(0o755)).unwrap();

        let mut command = self.program("python3");
        command
            .arg(checker)
            .args([input, output])
            .env("PERF", wrapper)
            .env("REAL_PERF", &perf.path);
        Run::of(&mut command).success().json()
    }
}
