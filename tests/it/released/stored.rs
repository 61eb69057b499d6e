//! `testdata/released` is what the release made of `testdata/perf.data`, with and without `--pack`.

use std::fs;

use tempfile::TempDir;

use super::*;

const RECORDINGS: [&str; 2] = ["plain.data", "packed.data"];

/// Where the files were written, and so where the recordings look for them.
const ORIGIN: &str = "/tmp/stored-000000";

/// Copies the files to a folder whose path is as long as [`ORIGIN`], and leads the recordings there.
fn restore() -> TempDir {
    let folder =
        tempfile::Builder::new().prefix("stored-").rand_bytes(6).tempdir_in("/tmp").unwrap();
    let path = folder.path().to_str().unwrap();
    for entry in fs::read_dir(checkout("testdata/released")).unwrap().map(Result::unwrap) {
        let mut bytes = fs::read(entry.path()).unwrap();
        for start in memchr::memmem::find_iter(&bytes.clone(), ORIGIN) {
            bytes[start..][..ORIGIN.len()].copy_from_slice(path.as_bytes());
        }
        fs::write(folder.path().join(entry.file_name()), bytes).unwrap();
    }
    folder
}

#[test]
fn inspect_finds_every_sample_named() {
    let folder = restore();
    for name in RECORDINGS {
        let recording = folder.path().join(name);
        let args = ["inspect", "--strict", recording.to_str().unwrap(), "--json"];
        let inspection = Scratch::new().run(&args).success().json();
        let samples = &inspection["report"]["samples"];
        assert_eq!(samples["total"], PerfData::read(&recording).samples().len());
        assert_eq!(samples["jit_unnamed"], 0, "{inspection:#}");
        assert!(samples["jit_named"].as_u64() > samples["total"].as_u64().map(|total| total / 2));
    }
}

#[test]
fn a_bundle_of_them_shows_the_workload() {
    for name in RECORDINGS {
        let folder = restore();
        let scratch = Scratch::new();
        let recording = folder.path().join(name);
        scratch.run(&["bundle", recording.to_str().unwrap(), "profile"]).success();
        folder.close().unwrap();

        assert!(!scratch.elves().is_empty());
        let profile = scratch.path("profile");
        let args = ["--symfs", profile.to_str().unwrap(), "-G", "-F", "ip,sym"];
        for perf in perfs() {
            let names = perf.run("script", &profile.join("perf.data"), &args);
            for function in ["multiply", "rotate", "divide"] {
                assert!(names.contains(function), "{function} in {name}, by {perf:?}");
            }
        }
    }
}
