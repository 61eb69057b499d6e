//! One run to a folder, and only that run's files.

use super::*;

#[test]
fn a_used_folder_is_refused_before_the_command_runs() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("out")).unwrap();
    Run::of(record(&scratch).args(["-o", "out", "true"])).success();
    let first = scratch.read("out/perf.data");
    let run = Run::of(record(&scratch).args(["-o", "out", "touch", "ran"])).exits(1);
    assert!(run.stderr.contains("out: is not an empty folder") && run.stderr.contains("with -o"));
    assert!(scratch.read("out/perf.data") == first && !scratch.path("ran").exists());
}

#[test]
fn a_second_run_by_default_gets_the_next_folder_and_says_so() {
    let scratch = Scratch::new();
    Run::of(record(&scratch).arg("true")).success();
    let first = scratch.read("profile/perf.data");
    let run = Run::of(record(&scratch).arg("true")).success();
    assert!(run.stderr.contains("this run is in profile-2"), "{}", run.stderr);
    assert!(scratch.path("profile-2/perf.data").exists());
    assert_eq!(scratch.read("profile/perf.data"), first);
}

#[test]
fn only_what_the_commands_processes_wrote_is_moved() {
    let scratch = Scratch::new();
    let stranger = std::process::id();
    let script = format!(
        "echo $$
         echo 1000 10 own > perf-$$.map
         touch -d yesterday jit-$$.dump
         touch perf-{stranger}.map jit-{stranger}.dump kept
         ln -s kept isolate-0x1-$$-v8.log"
    );
    let run = Run::of(record(&scratch).args(["--", "sh", "-c", &script])).success();
    let pid = run.stdout.trim();
    let mut expected = [
        format!("isolate-0x1-{pid}-v8.log"),
        format!("jit-{pid}.dump"),
        format!("jit-{stranger}.dump"),
        "kept".to_owned(),
        format!("perf-{stranger}.map"),
        format!("profile/original/perf-{pid}.map"),
        "profile/original/perf.data".to_owned(),
        "profile/original/perf.log".to_owned(),
        "profile/perf.data".to_owned(),
    ];
    expected.sort();
    assert_eq!(scratch.files(), expected);
}

#[test]
fn a_map_is_moved_from_another_file_system() {
    let Ok(elsewhere) = tempfile::tempdir_in("/dev/shm") else { skip("/dev/shm is not there") };
    let scratch = Scratch::new();
    let command = ["--", "sh", "-c", "echo $$; echo 1000 10 own > /tmp/perf-$$.map"];
    let run = Run::of(record(&scratch).arg("-o").arg(elsewhere.path()).args(command)).success();
    let name = format!("perf-{}.map", run.stdout.trim());
    assert_eq!(fs::read(elsewhere.path().join("original").join(&name)).unwrap(), b"1000 10 own\n");
    assert!(!Path::new("/tmp").join(name).exists());
}
