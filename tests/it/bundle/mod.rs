//! A profile away from its files: bundles, the build-id cache and `perf archive`. Also the report,
//! against what stock perf then shows.

mod for_ci;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::support::*;
use object::{Object, ObjectSymbol};
use serde_json::Value;

const LIBRARY: u64 = 0x1000_0000;

/// Three functions, of which `hot` is sampled, `caller` is only in a chain, and `cold` is neither.
fn workload(layout: Layout) -> Scratch {
    let mut dump = Dump::new(PID);
    dump.lines(at(1), CODE, &[(CODE, 7, "/src/hot.js")]).load(at(1), CODE, "hot", &NOPS);
    dump.load(at(2), CODE + 0x100, "caller", &NOPS).load(at(2), CODE + 0x200, "cold", &NOPS);
    let mut recording = Recording::with(layout);
    recording.jit_process(PID).chain(PID, at(3), &[CODE + 4, CODE + 0x104]).round();
    Scratch::with(&recording, &[&dump])
}

fn remove_elves(scratch: &Scratch, folder: &str) {
    let elves =
        scratch.elves().into_iter().filter(|elf| elf.parent() == Some(&scratch.path(folder)));
    assert!(elves.map(|elf| fs::remove_file(elf).unwrap()).count() > 0);
}

fn bundle(scratch: &Scratch, recording: &str, flags: &[&str]) -> Value {
    Run::of(scratch.command().args(["bundle", recording, "out", "--json", "-"]).args(flags))
        .success()
        .json()
}

/// Moves the bundle to a folder of its own, and deletes everything that it was made from.
fn carry_off(scratch: Scratch) -> Scratch {
    let elsewhere = Scratch::new();
    fs::rename(scratch.path("out"), elsewhere.path("moved")).unwrap();
    elsewhere
}

fn in_bundle(perf: &Perf, elsewhere: &Scratch, arguments: &[&str]) -> String {
    output_of(perf.command(elsewhere).args(arguments).args([
        "-i",
        "moved/perf.data",
        "--symfs",
        "moved",
    ]))
}

fn symbols(script: &str) -> Vec<&str> {
    script.lines().filter_map(|line| line.split_whitespace().nth(1)).collect()
}

/// An ELF with one function of this name, to stand for a native library, and its mapping.
fn library(name: &str) -> (Vec<u8>, Mapping) {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, name, &NOPS);
    let scratch =
        Scratch::with(Recording::new().jit_process(PID).sample(PID, at(2), CODE), &[&dump]);
    let mapping = scratch
        .inject(&[])
        .data()
        .mappings()
        .into_iter()
        .find(|mapping| mapping.build_id.is_some())
        .unwrap();
    (fs::read(mapping.path_text()).unwrap(), mapping)
}

/// Writes `perf.data` with one sample in each file, which is mapped as the `Mapping` is.
fn record_files(scratch: &Scratch, layout: Layout, files: &[(&Path, &Mapping)]) {
    let mut recording = Recording::with(layout);
    recording.exec(PID, at(0), "native");
    for (number, (path, like)) in (1..).zip(files) {
        let start = LIBRARY * number;
        let mapping = Mapping::new(PID, at(number), start, like.size, path.to_str().unwrap());
        recording.mmap2(&Mapping {
            offset: like.offset,
            build_id: like.build_id.clone(),
            ..mapping
        });
        recording.sample(PID, at(number) + 1, start);
    }
    recording.write(scratch.path("perf.data"));
}

fn cache_link(build_id: &[u8]) -> PathBuf {
    let hex: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    [".build-id", &hex[..2], &hex[2..]].iter().collect()
}

#[test]
fn a_bundle_gives_names_lines_and_instructions_without_the_originals() {
    for mode in MODES {
        let scratch = workload(Layout::default());
        scratch.inject(mode);
        assert_eq!(
            bundle(&scratch, "perf.data.jitted", &["--strict"])["missing"],
            serde_json::json!([])
        );
        assert_eq!(scratch.read("out/perf.data"), scratch.read("perf.data.jitted"));
        let elsewhere = carry_off(scratch);
        assert!(elsewhere.elves().len() <= 2, "{mode:?} took a function that no sample needs");
        for perf in perfs_for(mode) {
            assert_eq!(
                symbols(&in_bundle(perf, &elsewhere, &["script", "-F", "ip,sym"])),
                ["hot", "caller"]
            );
            assert!(
                in_bundle(perf, &elsewhere, &["report", "--stdio", "--sort", "srcline"])
                    .contains("hot.js:7")
            );
            assert!(
                in_bundle(perf, &elsewhere, &["annotate", "--stdio", "-s", "hot"]).contains("nop")
            );
        }
    }
}

#[test]
fn every_form_of_recording_can_be_bundled_twice() {
    let layouts = [
        Layout { form: Form::Directory, ..Layout::default() },
        Layout { form: Form::Pipe, ..Layout::default() },
        Layout { compression: Some(Compression::ZSTD), ..Layout::default() },
    ];
    for layout in layouts {
        let scratch = workload(layout);
        let injected = scratch.inject(&[]).data();
        assert_eq!(bundle(&scratch, "perf.data.jitted", &[])["binaries"], 2);
        let files = scratch.files();
        assert_eq!(bundle(&scratch, "perf.data.jitted", &[])["binaries"], 2);
        assert_eq!(scratch.files(), files);
        let copy = PerfData::read(scratch.path("out/perf.data"));
        assert_eq!((copy.form, copy.records), (injected.form, injected.records));
    }
}

#[test]
fn changed_absent_and_private_files_are_listed_and_left() {
    let scratch = Scratch::new();
    let ((_, recorded), (rebuilt, _)) = (library("old"), library("new"));
    let unchecked = Mapping { build_id: None, ..recorded.clone() };
    let (changed, secret) =
        (scratch.write("changed.so", rebuilt), scratch.write("secret.txt", "password"));
    let files = [
        (&*scratch.path("absent.so"), &recorded),
        (&changed, &recorded),
        (&secret, &unchecked),
        (scratch.home(), &unchecked),
    ];
    record_files(&scratch, Layout::default(), &files);

    let run = scratch.run(&["bundle", "--strict", "perf.data", "out"]).exits(3);
    for expected in [
        "absent.so: was not found",
        "changed.so: has changed",
        "secret.txt: is not an ELF",
        "home: is not a regular",
    ] {
        assert!(run.stderr.contains(expected), "{expected} in {}", run.stderr);
    }
    assert_eq!(bundle(&scratch, "perf.data", &[])["missing"].as_array().unwrap().len(), 4);
    assert_eq!(carry_off(scratch).files(), ["moved/perf.data"]);
}

#[test]
fn an_id_in_the_header_is_checked_and_leads_to_the_cache() {
    let scratch = Scratch::new();
    let ((original, recorded), (rebuilt, _)) = (library("old"), library("new"));
    let (path, build_id) = (scratch.write("lib.so", rebuilt), recorded.build_id.clone().unwrap());
    let mut name = path.to_str().unwrap().as_bytes().to_vec();
    name.resize((name.len() + 1).next_multiple_of(64), 0);
    let size = 36 + name.len() as u16;
    let entry =
        [&[0, 0, 0, 0, 2, 0], &size.to_le_bytes()[..], &[0xff; 4], &build_id, &[0; 4], &name]
            .concat();
    let layout = Layout { features: vec![(2, entry)], ..Layout::default() };
    record_files(&scratch, layout, &[(&path, &Mapping { build_id: None, ..recorded })]);

    assert_eq!(bundle(&scratch, "perf.data", &[])["binaries"], 0);
    scratch.write(scratch.home().join(".debug").join(cache_link(&build_id)).join("elf"), &original);
    assert_eq!(bundle(&scratch, "perf.data", &["--strict"])["binaries"], 1);
    assert_eq!(scratch.read(format!("out{}", path.display())), original);
}

#[test]
fn odd_paths_stay_inside_the_bundle_and_still_resolve() {
    let scratch = Scratch::new();
    let libraries =
        ["up_and_down", "climbs_out", "first_version", "second_version", "reserved"].map(library);
    scratch.write("folder/a.so", &libraries[0].0);
    fs::create_dir(scratch.path("other")).unwrap();
    for (bytes, mapping) in &libraries[1..] {
        scratch.write(
            Path::new("cache").join(cache_link(mapping.build_id.as_ref().unwrap())).join("elf"),
            bytes,
        );
    }
    let paths = [
        &*scratch.path("other/../folder/a.so"),
        "/../escaped.so".as_ref(),
        "/nowhere/twice.so".as_ref(),
        "/nowhere/twice.so".as_ref(),
        "/perf.data".as_ref(),
    ];
    record_files(
        &scratch,
        Layout::default(),
        &Vec::from_iter(paths.into_iter().zip(libraries.iter().map(|library| &library.1))),
    );

    let before = scratch.files();
    assert_eq!(
        bundle(&scratch, "perf.data", &["--strict", "--buildid-dir", "cache"])["binaries"],
        5
    );
    assert_eq!(
        Vec::from_iter(scratch.files().into_iter().filter(|file| !file.starts_with("out/"))),
        before
    );
    let elsewhere = carry_off(scratch);
    for perf in perfs() {
        let script = in_bundle(perf, &elsewhere, &["script", "-G", "-F", "ip,sym"]);
        assert_eq!(
            symbols(&script),
            ["up_and_down", "climbs_out", "first_version", "second_version", "reserved"],
            "{perf:?}"
        );
    }
}

#[test]
fn links_planted_in_the_folder_are_not_followed() {
    let scratch = workload(Layout::default());
    scratch.inject(&[]);
    let victim = Scratch::new();
    let kept = victim.write("kept", "precious");
    fs::create_dir(scratch.path("out")).unwrap();
    let top = scratch.path("out").join(scratch.dir().iter().nth(1).unwrap());
    symlink(victim.dir(), &top).unwrap();
    assert!(scratch.run(&["bundle", "perf.data.jitted", "out"]).exits(1).stderr.contains("a link"));
    assert!(!scratch.path("out/perf.data").exists(), "a failed bundle looks whole");

    fs::remove_file(top).unwrap();
    symlink(&kept, scratch.path("out/perf.data")).unwrap();
    bundle(&scratch, "perf.data.jitted", &[]);
    assert_eq!(
        (victim.files(), victim.read("kept")),
        (vec!["kept".to_owned()], b"precious".to_vec())
    );
}

#[test]
fn a_bundle_replaces_neither_its_input_nor_the_original_recording() {
    let scratch = workload(Layout::default());
    scratch.inject(&[]);
    let before = (scratch.files(), scratch.read("perf.data"));
    scratch.run(&["bundle", "perf.data", "."]).exits(1);
    scratch.run(&["bundle", "perf.data.jitted", "."]).exits(1);
    assert_eq!((scratch.files(), scratch.read("perf.data")), before);
    assert!(
        scratch
            .run(&["bundle", "perf.data", "out"])
            .success()
            .stderr
            .contains("warning[not-injected]")
    );
}

#[test]
fn copies_are_no_more_readable_than_their_originals() {
    let scratch = workload(Layout::default());
    for file in scratch.files() {
        fs::set_permissions(scratch.path(file), fs::Permissions::from_mode(0o600)).unwrap();
    }
    scratch.inject(&["--buildid-dir", "cache"]);
    bundle(&scratch, "perf.data.jitted", &[]);
    for path in scratch.files().iter().map(|file| scratch.path(file)).filter(|path| path.is_file())
    {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn a_stripped_library_brings_its_debug_file() {
    need(&["gcc", "objcopy"]);
    let scratch = Scratch::new();
    scratch.write(
        "lib.c",
        "static int hidden(int n) { return n * n; }\nint shown(int n) { return hidden(n); }\n",
    );
    output_of(scratch.program("gcc").args([
        "-g",
        "-shared",
        "-Wl,--build-id",
        "-o",
        "lib.so",
        "lib.c",
    ]));
    let whole = scratch.read("lib.so");
    let elf = object::File::parse(&*whole).unwrap();
    let offset = elf.symbol_by_name("hidden").unwrap().address();
    let mapping = Mapping {
        size: 16,
        offset,
        build_id: elf.build_id().unwrap().map(Vec::from),
        ..Mapping::default()
    };
    output_of(scratch.program("objcopy").args(["--only-keep-debug", "lib.so", "lib.dbg"]));
    output_of(scratch.program("objcopy").args([
        "--strip-all",
        "--add-gnu-debuglink=lib.dbg",
        "lib.so",
    ]));
    record_files(&scratch, Layout::default(), &[(&scratch.path("lib.so"), &mapping)]);

    assert_eq!(bundle(&scratch, "perf.data", &[])["debug_files"], 1);
    let elsewhere = carry_off(scratch);
    for perf in perfs() {
        assert_eq!(
            symbols(&in_bundle(perf, &elsewhere, &["script", "-G", "-F", "ip,sym"])),
            ["hidden"]
        );
    }
}

#[test]
fn the_vdso_and_kernel_symbols_come_from_the_cache() {
    let scratch = Scratch::new();
    let ((vdso, mapping), kernel_id) = (library("clock"), [7; 20]);
    let entry = [
        &[0, 0, 0, 0, 1, 0, 100, 0],
        &[0xff; 4][..],
        &kernel_id,
        &[0; 4],
        b"[kernel.kallsyms]",
        &[0; 47],
    ]
    .concat();
    record_files(
        &scratch,
        Layout { features: vec![(2, entry)], ..Layout::default() },
        &[("[vdso]".as_ref(), &mapping)],
    );
    assert_eq!(
        bundle(&scratch, "perf.data", &["--strict"])["missing"].as_array().unwrap().len(),
        2
    );

    let vdso_entry = cache_link(&mapping.build_id.unwrap()).join("vdso");
    let symbols = format!("[kernel.kallsyms]/{}/kallsyms", "07".repeat(20));
    scratch.write(Path::new("cache").join(&vdso_entry), &vdso);
    scratch.write(format!("cache/{symbols}"), "ffffffff81000000 T _text\n");
    let run =
        scratch.run(&["bundle", "-v", "perf.data", "out", "--buildid-dir", "cache"]).success();
    assert!(run.stderr.contains(&format!("--kallsyms 'out/.debug/{symbols}'")), "{}", run.stderr);
    assert_eq!(scratch.read(Path::new("out/.debug").join(vdso_entry)), vdso);
    assert_eq!(scratch.read(format!("out/.debug/{symbols}")), b"ffffffff81000000 T _text\n");
}

#[test]
fn with_a_build_id_cache_the_elves_can_be_deleted() {
    for mode in MODES {
        let scratch = workload(Layout::default());
        // The second run meets its own entries.
        for _ in 0..2 {
            scratch.inject(&[mode, &["--buildid-dir", "cache"]].concat());
            scratch.elves().iter().for_each(|elf| fs::remove_file(elf).unwrap());
        }
        for perf in perfs_for(mode) {
            let run = |arguments: &[&str]| {
                output_of(
                    perf.command(&scratch)
                        .arg("--buildid-dir")
                        .arg(scratch.path("cache"))
                        .args(arguments)
                        .args(["-i", "perf.data.jitted"]),
                )
            };
            assert_eq!(symbols(&run(&["script", "-F", "ip,sym"])), ["hot", "caller"]);
            assert!(run(&["annotate", "--stdio", "-s", "hot"]).contains("nop"));
        }
        assert_eq!(
            bundle(&scratch, "perf.data.jitted", &["--buildid-dir", "cache"])["missing"],
            serde_json::json!([])
        );
    }
}

#[test]
fn perfs_own_cache_is_the_variable_then_the_setting_then_the_default() {
    let scratch = workload(Layout::default());
    let has_entries = |cache: PathBuf| cache.join(".build-id").is_dir();
    scratch.inject(&["--buildid-cache"]);
    assert!(has_entries(scratch.home().join(".debug")));
    scratch.write(
        scratch.home().join(".perfconfig"),
        format!("[buildid]\n\tdir = {}\n", scratch.path("set").display()),
    );
    Run::of(scratch.command().arg("--buildid-cache").env("PERF_BUILDID_DIR", "variable")).success();
    assert!(has_entries(scratch.path("variable")) && !has_entries(scratch.path("set")));
    scratch.inject(&["--buildid-cache"]);
    assert!(has_entries(scratch.path("set")));
}

#[test]
fn perf_archive_carries_the_elves_to_another_home() {
    let archiver = perf();
    need(&["tar", "bzip2"]);
    for mode in MODES {
        let (scratch, elsewhere) = (workload(Layout::default()), Scratch::new());
        scratch.inject(&[mode, &["--buildid-cache"]].concat());
        output_of(archiver.command(&scratch).args(["archive", "perf.data.jitted"]));
        let cache = elsewhere.home().join(".debug");
        fs::create_dir(&cache).unwrap();
        output_of(
            scratch.program("tar").args(["-xf", "perf.data.jitted.tar.bz2", "-C"]).arg(cache),
        );
        elsewhere.write("perf.data", scratch.read("perf.data.jitted"));
        drop(scratch);
        for perf in perfs_for(mode) {
            assert_eq!(
                symbols(&output_of(
                    perf.command(&elsewhere).args(["script", "-G", "-F", "ip,sym"])
                )),
                ["hot"]
            );
        }
    }
}

#[test]
fn the_report_agrees_with_what_perf_shows() {
    let cases = [
        "tiny-move",
        "tiny-fork",
        "jvm17",
        "julia",
        "node20-fp",
        "node20-killed",
        "dotnet10-torn",
        "luajit-map",
        "rec-two-events",
    ];
    for name in cases {
        let case = Case::unpack(name);
        let perf = perf();
        let injected = case.inject(&["--pack"]);
        let script = perf.run("script", &injected.output, &["-G", "-F", "ip,sym,dso"]);
        let count = |is_counted: &dyn Fn(&str) -> bool| {
            script.lines().filter(|line| is_counted(line)).count()
        };
        let is_jit_memory = |line: &str| {
            ["(/tmp/perf-", "(//anon", "(/memfd:"].iter().any(|name| line.contains(name))
        };
        let samples = &injected.json["samples"];
        assert_eq!(samples["total"], count(&|_| true), "{name}");
        assert_eq!(
            samples["jit_named"],
            count(&|line| line.contains("/jitted-") && !line.contains(UNKNOWN)),
            "{name}"
        );
        assert_eq!(samples["jit_unnamed"], count(&is_jit_memory), "{name}");
        // Only our files, since perf can die looking for lines in a runtime's own.
        let elves = case.elves();
        let elves =
            Vec::from_iter(elves.iter().map(|elf| elf.file_name().unwrap().to_str().unwrap()))
                .join(",");
        let places = perf.run(
            "script",
            &injected.output,
            &["-G", "--no-inline", "-F", "ip,srcline", "--dsos", &elves],
        );
        let lines =
            places.lines().filter_map(|place| place.rsplit_once(':')?.1.trim().parse::<u32>().ok());
        // perf cannot tell a function's first line from the line of the sample.
        let counted = ["jit_with_line", "jit_with_first_line"].map(|field| &samples[field]);
        let counted: u64 = counted.iter().map(|count| count.as_u64().unwrap()).sum();
        assert_eq!(counted, lines.filter(|&line| line > 0).count() as u64, "{name}");
    }
}
