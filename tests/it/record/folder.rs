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
fn a_folder_that_is_filled_during_the_run_costs_no_profile() {
    let scratch = Scratch::new();
    let script = "mkdir -p out/original; echo theirs > out/perf.data";
    let run = Run::of(record(&scratch).args(["-o", "out", "sh", "-c", script])).success();
    assert!(run.stderr.contains("this run is in out-2"), "{}", run.stderr);
    assert_eq!(scratch.read("out/perf.data"), b"theirs\n");
    assert!(perf().opens(&scratch.path("out-2/perf.data")));
}

#[test]
fn a_run_whose_folder_cannot_be_made_any_more_is_kept_and_named() {
    let scratch = Scratch::new();
    let staging = Scratch::new();
    let mut command = record(&scratch);
    command.env("JITINJECT_TMPDIR", staging.dir()).args(["-o", "out/run", "touch", "out"]);
    let run = Run::of(&mut command).exits(1);
    let kept = staging.files().into_iter().find(|file| file.ends_with("perf.data")).unwrap();
    let kept = staging.path(kept);
    assert!(run.stderr.contains(kept.parent().unwrap().to_str().unwrap()), "{}", run.stderr);
    assert!(perf().opens(&kept));
}

#[test]
fn the_profile_is_private_and_the_staging_folder_goes() {
    need(&["node"]);
    let scratch = Scratch::new();
    let staging = Scratch::new();
    let script = format!(
        "umask 0; node -e '{SPIN}'; cd $JITINJECT_TMPDIR/*
         find . ! -perm -o+x -prune -o -type f -print | sort"
    );
    let mut command = record(&scratch);
    command.env("JITINJECT_TMPDIR", staging.dir()).args(["sh", "-c", &script]);
    let run = Run::of(&mut command).success();
    assert_eq!(run.stdout, "./libjitinject-jvm.so\n./libjitinject.so\n", "open to others");
    assert_eq!(fs::read_dir(staging.dir()).unwrap().count(), 0);
    assert!(!scratch.elves().is_empty());
    for path in scratch.files().into_iter().chain(["profile".to_owned()]) {
        let mode = fs::metadata(scratch.path(&path)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{path}");
    }
}

#[test]
fn names_outlast_a_move_of_the_folder_and_a_rebuild() {
    need(&["node"]);
    let scratch = Scratch::new();
    let source = "void NAME(void) { for (volatile int i = 0; i < 50000000; i++); }
        int main(void) { NAME(); }";
    compile(&scratch, "app", source, &["-DNAME=hot_before"]);
    let script = format!("./app; node -e '{SPIN}'");
    Run::of(record_with_cache(&scratch, &recorder().path).args(["sh", "-c", &script])).success();
    fs::rename(scratch.path("profile"), scratch.path("baseline")).unwrap();
    compile(&scratch, "app", source, &["-DNAME=hot_after"]);
    for perf in perfs() {
        let flags = ["script", "-G", "-F", "ip,sym", "-i", "baseline/perf.data"];
        let names = output_of(perf.command(&scratch).args(flags));
        assert!(names.contains("hot_before") && names.contains("spin"), "{perf:?}");
    }
}

#[test]
fn only_what_the_commands_processes_wrote_is_copied() {
    let scratch = Scratch::new();
    let script =
        "echo $$; echo 1000 10 own > /tmp/perf-$$.map; touch -d yesterday /tmp/jit-$$.dump";
    let run = Run::of(record(&scratch).args(["--", "sh", "-c", script])).success();
    let pid = run.stdout.trim();
    fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
    fs::remove_file(format!("/tmp/jit-{pid}.dump")).unwrap();
    let map = format!("profile/original/perf-{pid}.map");
    let others = ["profile/original/perf.data", "profile/original/perf.log", "profile/perf.data"];
    assert_eq!(scratch.files(), [&[map.as_str()], &others[..]].concat());
}

#[test]
fn an_old_map_with_the_pid_of_a_plain_child_is_no_fault() {
    need(&["node"]);
    let scratch = Scratch::new();
    let child = "f=/tmp/perf-$$.map; echo 1000 10 old > $f; touch -d yesterday $f; echo $f";
    let script = format!("child_process.execSync('{child}').toString()");
    let run = Run::of(record(&scratch).args(["--strict", "node", "-p", &script]));
    fs::remove_file(run.stdout.trim()).unwrap();
    run.success();
}

#[test]
fn the_profile_can_lie_on_another_file_system() {
    let Ok(elsewhere) = tempfile::tempdir_in("/dev/shm") else { skip("/dev/shm is not there") };
    let scratch = Scratch::new();
    Run::of(record(&scratch).arg("-o").arg(elsewhere.path()).arg("true")).success();
    assert!(perf().opens(&elsewhere.path().join("original/perf.data")));
}
