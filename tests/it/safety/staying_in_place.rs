//! Paths and names in the input are data: they lead no write astray, and reach no terminal raw.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;

use crate::support::*;

const STRANGER: u32 = 54_321;
const PRECIOUS: &[u8] = b"must stay as it is";

fn dump_of(name: impl AsRef<[u8]>) -> Dump {
    let mut dump = Dump::new(PID);
    dump.load(at(1), CODE, name, &NOPS);
    dump
}

fn recording_with_marker(form: Form, marker: impl AsRef<Path>) -> Recording {
    let mut recording = Recording::with(Layout { form, ..Layout::default() });
    recording.exec(PID, at(0), "jit").marker(PID, at(0) + 1, marker).anon(
        PID,
        at(0) + 2,
        CODE,
        CODE_SIZE,
    );
    recording.next_part().sample(PID, at(2), CODE);
    recording
}

fn one_function(form: Form) -> Scratch {
    Scratch::with(
        &recording_with_marker(form, format!("/nonexistent/{}", dump_name())),
        &[&dump_of("hot")],
    )
}

fn dump_name() -> String {
    format!("jit-{PID}.dump")
}

fn elf_name() -> String {
    format!("jitted-{PID}-0.so")
}

fn new_files(scratch: &Scratch, run: impl FnOnce()) -> Vec<String> {
    let before = scratch.files();
    run();
    assert_eq!(fs::read_dir(scratch.home()).unwrap().count(), 0);
    scratch.files().into_iter().filter(|name| !before.contains(name)).collect()
}

fn set_mode(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn mode_of(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o7777
}

/// Gives a file or link away, or skips that part.
fn give(path: impl AsRef<Path>, user: Option<u32>, group: Option<u32>) -> bool {
    lchown(path, user, group).inspect_err(|_| skip_part("only root can give a file away")).is_ok()
}

#[test]
fn names_and_paths_in_a_dump_are_never_written_to() {
    let scratch = Scratch::new();
    let escape = scratch.path("escape");
    let mut dump = Dump::new(PID);
    for (slot, name) in (0..).zip(["../escape", "../../escape", escape.to_str().unwrap()]) {
        let start = CODE + 64 * slot;
        dump.lines(at(1), start, &[(start, 1, name)]).load(at(1), start, name, &NOPS);
    }
    let marker = scratch.write(format!("a/b/{}", dump_name()), dump.bytes());
    recording_with_marker(Form::File, marker).write(scratch.path("perf.data"));
    for (flags, folder) in [(&["--elf-dir", "elfs"][..], "elfs"), (&[], "a/b")] {
        let mut written = new_files(&scratch, || _ = scratch.inject(flags));
        written.retain(|name| name != "perf.data.jitted");
        assert_eq!(written, [0, 1, 2].map(|index| format!("{folder}/jitted-{PID}-{index}.so")));
    }
}

#[test]
fn a_marker_without_a_valid_dump_has_nothing_written_beside_it() {
    let scratch = Scratch::new();
    let not_a_dump = scratch.write(format!("elsewhere/{}", dump_name()), PRECIOUS);
    for marker in [not_a_dump.clone(), scratch.path("absent").join(dump_name())] {
        recording_with_marker(Form::File, marker).write(scratch.path("perf.data"));
        let written = new_files(&scratch, || _ = scratch.inject_as("perf.data", "out", &[]));
        assert_eq!(written, ["out"]);
        fs::remove_file(scratch.path("out")).unwrap();
    }
    assert!(fs::read(not_a_dump).unwrap() == PRECIOUS && !scratch.path("absent").exists());
}

#[test]
fn planted_links_are_replaced_and_never_written_through() {
    let plants: [fn(&Path, &Path); 3] = [
        |victim, name| symlink(victim, name).unwrap(),
        |victim, name| symlink(victim.with_file_name("absent"), name).unwrap(),
        |victim, name| fs::hard_link(victim, name).unwrap(),
    ];
    for plant in plants {
        let scratch = one_function(Form::File);
        let names = ["perf.data.jitted", "report.json"];
        let victims = [0, 1].map(|number| scratch.write(format!("private/{number}"), PRECIOUS));
        victims.iter().zip(names).for_each(|(victim, name)| plant(victim, &scratch.path(name)));
        assert_eq!(
            new_files(&scratch, || _ = scratch.run(&["--json", "report.json"]).success()),
            [elf_name()]
        );
        assert!(victims.iter().all(|victim| fs::read(victim).unwrap() == PRECIOUS));
        for name in names {
            assert!(!scratch.path(name).is_symlink() && scratch.read(name) != PRECIOUS, "{name}");
        }
    }
}

#[test]
fn a_link_to_a_folder_at_the_output_is_replaced_too() {
    for output in ["out", "out/"] {
        let scratch = one_function(Form::Directory);
        scratch.write("private/data", scratch.read("perf.data/data"));
        symlink("private", scratch.path("out")).unwrap();
        scratch.inject_as("perf.data", output, &[]);
        assert!(!scratch.path("out").is_symlink() && !scratch.path("private/data.0").exists());
        assert_eq!(scratch.read("private/data"), scratch.read("perf.data/data"));
    }
}

#[test]
fn a_link_in_a_kcore_folder_is_not_copied() {
    let scratch = one_function(Form::Directory);
    scratch.write("perf.data/kcore_dir/modules", "");
    symlink(scratch.write("secret", PRECIOUS), scratch.path("perf.data/kcore_dir/kcore")).unwrap();
    let injected = scratch.inject(&[]);
    assert!(injected.stderr.contains("kcore_dir/kcore"), "{}", injected.stderr);
    assert!(
        injected.output.join("kcore_dir/modules").exists()
            && !injected.output.join("kcore_dir/kcore").exists()
    );
}

#[test]
fn a_bundle_lists_a_linked_kcore_folder_and_copies_nothing_from_it() {
    let scratch = one_function(Form::Directory);
    scratch.write("private/kcore", PRECIOUS);
    symlink(scratch.path("private"), scratch.path("perf.data/kcore_dir")).unwrap();
    let listed = scratch.run(&["bundle", "perf.data", "out", "--json", "-"]).success().json();
    assert_eq!(listed["missing"][0]["path"], "perf.data/kcore_dir/kcore");
    assert!(scratch.path("out/perf.data/data").exists());
    assert!(!scratch.path("out/perf.data/kcore_dir").exists());
}

#[test]
fn a_bundle_and_a_cache_stay_in_their_folders() {
    let scratch = Scratch::new();
    let binary = scratch.write("bin/program", fs::read("/bin/sh").unwrap());
    let mut recording =
        recording_with_marker(Form::File, scratch.write(dump_name(), dump_of("hot").bytes()));
    let climbing = format!("{}{}", "/..".repeat(12), binary.display());
    recording.file(PID, at(3), 0x40_0000, 0x1000, &climbing).sample(PID, at(4), 0x40_0010);
    recording.write(scratch.path("perf.data"));
    scratch.inject(&[]);
    let original = binary.metadata().unwrap().ino();

    let written = new_files(&scratch, || {
        _ = scratch.run(&["bundle", "perf.data.jitted", "bundle"]).success()
    });
    assert!(
        written.len() > 1 && written.iter().all(|name| name.starts_with("bundle/")),
        "{written:?}"
    );
    assert_eq!(binary.metadata().unwrap().ino(), original);

    fs::create_dir_all(scratch.path("private")).unwrap();
    fs::create_dir_all(scratch.path("cache")).unwrap();
    symlink("../private", scratch.path("cache/.build-id")).unwrap();
    let written = new_files(&scratch, || _ = scratch.run(&["--buildid-dir", "cache"]));
    assert!(written.iter().all(|name| name.starts_with("cache/")), "{written:?}");
}

#[test]
fn a_strangers_source_in_a_world_writable_folder_needs_force() {
    for name in [dump_name(), format!("perf-{PID}.map")] {
        let scratch = one_function(Form::File);
        if name != dump_name() {
            fs::remove_file(scratch.path(dump_name())).unwrap();
            scratch.write(&name, format!("{CODE:x} 40 hot\n"));
        }
        let named =
            |flags: &[&str]| scratch.inject(flags).json["samples"]["jit_named"].as_u64().unwrap();
        if !give(scratch.path(&name), Some(STRANGER), None) {
            return;
        }
        set_mode(scratch.dir(), 0o1777);
        let refused = scratch.inject(&[]);
        let warning = refused.warning("source-untrusted");
        assert!(warning.contains(&name) && warning.contains("--force"), "{warning}");
        assert!(refused.json["samples"]["jit_named"] == 0 && scratch.elves().is_empty());
        assert_eq!(named(&["--force"]), 1);

        set_mode(scratch.dir(), 0o755);
        assert_eq!(named(&[]), 1, "in a folder that is not world-writable");
        set_mode(scratch.dir(), 0o1777);
        give(scratch.path("perf.data"), Some(STRANGER), None);
        assert_eq!(named(&[]), 1, "the recording's owner is trusted");
        give(scratch.path(&name), Some(0), None);
        assert_eq!(named(&[]), 1, "root is trusted");
    }
}

#[test]
fn a_strangers_link_or_fifo_in_a_world_writable_folder_is_not_used() {
    let scratch = one_function(Form::File);
    scratch.write("private/dump", scratch.read(dump_name()));
    fs::remove_file(scratch.path(dump_name())).unwrap();
    symlink("private/dump", scratch.path(dump_name())).unwrap();
    set_mode(scratch.dir(), 0o1777);
    if !give(scratch.path(dump_name()), Some(STRANGER), None) {
        return;
    }
    assert_eq!(scratch.inject(&[]).json["samples"]["jit_named"], 0);

    Run::of(scratch.program("mkfifo").arg("fifo")).success();
    give(scratch.path("fifo"), Some(STRANGER), None);
    assert!(scratch.run(&["-o", "fifo"]).exits(1).stderr.contains(&format!("user {STRANGER}")));
}

fn run_with_umask(scratch: &Scratch, umask: &str) {
    let script = format!(r#"umask {umask}; exec "$0" --json report.json --buildid-dir cache"#);
    Run::of(scratch.program("sh").args(["-c", &script, env!("CARGO_BIN_EXE_jitinject")])).success();
}

#[test]
fn outputs_are_no_more_readable_than_their_inputs() {
    // One folder for all, so that a wider mode from an earlier run would show.
    let scratch = one_function(Form::File);
    for (recording, dump) in
        [(0o644, 0o644), (0o600, 0o644), (0o4777, 0o666), (0o640, 0o640), (0o644, 0o600)]
    {
        set_mode(scratch.path("perf.data"), recording);
        set_mode(scratch.path(dump_name()), dump);
        run_with_umask(&scratch, "0");
        assert_eq!(mode_of(scratch.path("perf.data.jitted")), recording & 0o644);
        assert_eq!(mode_of(scratch.path(elf_name())), dump & 0o644);
        assert_eq!(mode_of(scratch.path("report.json")) & !recording, 0);
        for entry in scratch.files().iter().filter(|name| name.ends_with("/elf")) {
            assert_eq!(mode_of(scratch.path(entry)) & !dump, 0, "{entry}");
        }
    }
    run_with_umask(&scratch, "077");
    assert_eq!(mode_of(scratch.path("perf.data.jitted")), 0o600);

    set_mode(scratch.path("perf.data"), 0o640);
    if give(scratch.path("perf.data"), None, Some(STRANGER)) {
        run_with_umask(&scratch, "0");
        assert_eq!(
            mode_of(scratch.path("perf.data.jitted")),
            0o600,
            "our group is not the input's"
        );
    }
}

#[test]
fn a_directory_is_no_more_readable_than_any_part_of_its_input() {
    for private in ["perf.data", "perf.data/data", "perf.data/data.0"] {
        let scratch = one_function(Form::Directory);
        set_mode(scratch.path(private), 0o700);
        run_with_umask(&scratch, "0");
        assert_eq!(mode_of(scratch.path("perf.data.jitted")), 0o700, "{private}");
        assert_eq!(mode_of(scratch.path("perf.data.jitted/data.0")), 0o600, "{private}");
    }
    let scratch = one_function(Form::Directory);
    run_with_umask(&scratch, "077");
    assert_eq!(mode_of(scratch.path("perf.data.jitted")), 0o700);
}

#[test]
fn json_escapes_the_controls_that_it_could_leave_raw() {
    const FOLDER: &str = "a\u{9b}\x7f\u{e9}";
    let scratch = one_function(Form::File);
    let dump = format!("{FOLDER}/{}", dump_name());
    scratch.write(&dump, dump_of("hot").bytes());
    for (command, sources) in
        [(&[][..], "/sources"), (&["inspect", "perf.data"], "/report/sources")]
    {
        let run = scratch.run(&[command, &["--jit-dir", FOLDER, "--json", "-"]].concat()).success();
        assert!(run.stdout.contains("a\\u009b\\u007f\u{e9}"), "{command:?}");
        let path = run.json().pointer(sources).unwrap()[0]["path"].clone();
        assert!(path.as_str().unwrap().ends_with(&dump), "{path}");
    }
}

#[test]
fn control_characters_are_escaped_in_all_that_is_printed() {
    const NASTY: &[u8] = b"\x1b[2J\x07\r\nforged\xc2\x9b\x7f\xff\"\\";
    let nasty = OsStr::from_bytes(NASTY);
    let scratch = Scratch::new();
    let mut dump = Dump::new(PID);
    dump.lines(at(1), CODE, &[(CODE, 1, NASTY)])
        .load(at(1), CODE, NASTY, &NOPS)
        .garbage(b"cut short");
    let folder = scratch.path(nasty);
    let dump_path = scratch.write(folder.join(dump_name()), dump.bytes());
    let map_path = scratch.write(
        folder.join(format!("perf-{PID}.map")),
        [b"70000100 10 ", NASTY, b"\n", NASTY].concat(),
    );
    let mut recording = recording_with_marker(Form::File, &dump_path);
    recording.exec(PID + 1, at(3), "\x1b[2J\nforged").marker(
        PID + 1,
        at(4),
        folder.join("jit-1.dump"),
    );
    recording.anon(PID + 1, at(5), CODE, CODE_SIZE).sample(PID + 1, at(6), CODE);
    recording.mmap2(&Mapping::new(PID, at(7), 0x40_0000, 0x1000, [b"/", NASTY].concat())).sample(
        PID,
        at(8),
        0x40_0000,
    );
    let (input, output, missing) =
        (folder.join("perf.data"), folder.join("out"), folder.join("missing/below"));
    recording.write(&input);

    let commands: [(&[&str], &[&Path]); 12] = [
        (&["-v", "-o", "out", "-i"], &[&input]),
        (&["-v", "-i"], &[&input, Path::new("-o"), &output]),
        (&["--json", "-", "-i"], &[&input]),
        (&["--json", "-", "-i"], &[&missing]),
        (&["-i"], &[&input, Path::new("-o"), &missing]),
        (&["-i"], &[&input, Path::new("-o"), &input]),
        (&["inspect"], &[&input]),
        (&["inspect", "--records"], &[&dump_path]),
        (&["inspect", "--records"], &[&map_path]),
        (&["inspect", "--json", "-", "--records"], &[&dump_path]),
        (&["inspect", "--json", "-"], &[&input]),
        (&["bundle"], &[&output, &folder.join("bundle")]),
    ];
    for (args, paths) in commands {
        let ended = scratch.command().args(args).args(paths).output().unwrap();
        assert!(matches!(ended.status.code(), Some(0 | 1)), "{args:?}: {ended:?}");
        let text = String::from_utf8([&ended.stdout[..], &ended.stderr].concat()).unwrap();
        assert!(text.contains("forged") && !text.contains("\nforged"), "{args:?}: {text}");
        assert!(
            text.chars().all(|character| character == '\n' || !character.is_control()),
            "{args:?}: {text:?}"
        );
        if args.contains(&"--json") {
            serde_json::from_slice::<serde_json::Value>(&ended.stdout).unwrap();
        }
    }
}
