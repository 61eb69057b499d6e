//! Outputs that cannot be written, on small file systems in a private mount namespace.

use std::fs;

use super::*;
use crate::support::*;

/// Runs with a tmpfs at `small` that holds an old output. `small` ends up with a copy of what it held.
fn on_small_disk(scratch: &Scratch, options: &str, command: &str) -> Run {
    scratch.write("old", OLD_OUTPUT);
    let script = format!(
        r#"mkdir small && mount -t tmpfs -o {options} tmpfs small && cp old small/out || exit 99
        {command}; status=$?
        cp -a small kept && umount small && rmdir small && mv kept small && exit $status"#
    );
    with_own_mounts(scratch, &script)
}

fn names_in_small(scratch: &Scratch) -> Vec<String> {
    let entries = fs::read_dir(scratch.path("small")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_full_disk_leaves_the_old_output() {
    for form in [Form::File, Form::Pipe, Form::Directory] {
        let scratch = workload(form, 4, 600);
        let run = on_small_disk(&scratch, "size=256k", r#""$0" -o small/out"#);
        assert_says(&run.exits(1).stderr, &["small/out", "No space left", "-o"]);
        assert_eq!(names_in_small(&scratch), ["out"]);
        assert_eq!(scratch.read("small/out"), OLD_OUTPUT);
    }
}

#[test]
fn no_output_appears_if_the_elf_files_run_out_of_space_or_inodes() {
    for options in ["size=64k", "nr_inodes=12"] {
        let scratch = workload(Form::File, 40, 40);
        let run = on_small_disk(&scratch, options, r#""$0" --elf-dir small"#);
        assert_says(&run.exits(1).stderr, &["jitted-", "No space left", "inodes", "--elf-dir"]);
        assert!(!scratch.path(OUTPUT).exists());
        let written: Vec<_> =
            names_in_small(&scratch).into_iter().filter(|name| name != "out").collect();
        scratch.inject(&[]);
        assert!(!written.is_empty());
        for name in written {
            assert!(
                scratch.read(format!("small/{name}")) == scratch.read(&name),
                "{name} is not whole"
            );
        }
    }
}

#[test]
fn no_inode_for_the_output_is_found_out_before_any_elf_is_written() {
    let scratch = workload(Form::File, 4, 4);
    let run = on_small_disk(&scratch, "nr_inodes=2", r#""$0" -o small/out"#);
    assert_says(&run.exits(1).stderr, &["small/out", "inodes"]);
    assert_eq!(scratch.read("small/out"), OLD_OUTPUT);
    assert!(scratch.elves().is_empty());
}

#[test]
fn a_full_spool_folder_is_named() {
    for command in
        [r#"cat perf.data | TMPDIR=small "$0" -i - -o out"#, r#"TMPDIR=small "$0" -o /dev/stdout"#]
    {
        let scratch = workload(Form::File, 4, 600);
        let run = on_small_disk(&scratch, "size=256k", command);
        assert!(run.stdout.is_empty() && !scratch.path("out").exists());
        assert_says(&run.exits(1).stderr, &["small", "No space left", "TMPDIR"]);
        assert_eq!(names_in_small(&scratch), ["out"]);
    }
}

#[test]
fn named_temporary_files_leave_nothing_either() {
    // Without /proc, files are staged under names, as on file systems that have no unnamed ones.
    let scratch = workload(Form::File, 4, 600);
    let command = r#"mount -t tmpfs tmpfs /proc && "$0" && "$0" && { "$0" -o small/out; ended=$?; umount /proc; (exit $ended); }"#;
    let run = on_small_disk(&scratch, "size=256k", command);
    assert_says(&run.exits(1).stderr, &["small/out", "No space left"]);
    assert_eq!(names_in_small(&scratch), ["out"]);
    assert!(temporary_names(&scratch).is_empty());
    let staged_by_name = snapshot(&scratch);
    scratch.run(&[]).success();
    assert!(snapshot(&scratch) == staged_by_name);
}

#[test]
fn a_read_only_dump_folder_suggests_another() {
    let scratch = workload(Form::File, 4, 4);
    fs::create_dir(scratch.path("dumps")).unwrap();
    fs::rename(scratch.path(dump_name()), scratch.path("dumps").join(dump_name())).unwrap();
    let run = |flags: &str| {
        with_own_mounts(
            &scratch,
            &format!(r#"mount --bind -o ro dumps dumps && "$0" --jit-dir dumps {flags}"#),
        )
    };
    let refused = run("");
    assert_says(&refused.exits(1).stderr, &["dumps", "Read-only", "--elf-dir"]);
    assert!(!scratch.path(OUTPUT).exists());
    run("--elf-dir elfs").success();
    assert_eq!(scratch.elves().len(), 4);
}

#[test]
fn a_file_size_limit_is_an_error_and_no_signal() {
    for (blocks, culprit) in [(100, OUTPUT), (1, "jitted-")] {
        let scratch = workload(Form::File, 4, 600);
        scratch.write(OUTPUT, OLD_OUTPUT);
        let run = Run::of(&mut shell(&scratch, &format!(r#"ulimit -f {blocks}; exec "$0""#)));
        assert_says(&run.exits(1).stderr, &[culprit, "ulimit -f"]);
        assert_eq!(scratch.read(OUTPUT), OLD_OUTPUT);
        assert_eq!(scratch.elves().len(), if blocks == 1 { 0 } else { 4 });
        assert!(temporary_names(&scratch).is_empty());
    }
}
