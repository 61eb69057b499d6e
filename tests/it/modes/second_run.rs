//! No run takes an ELF file from an earlier one, or from one that runs at the same time.

use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::PathBuf;
use std::process::Stdio;

use super::*;

/// Writes `NAME/perf.data` and its dump, with `count` sampled functions whose names start with
/// `name`, and returns those names. All such runs have one PID and the same code indexes.
fn write_run(scratch: &Scratch, name: &str, count: u64, is_unwound: bool) -> Vec<String> {
    let names: Vec<_> = (0..count).map(|number| format!("{name}{number}")).collect();
    let dump = dump_of(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let mut recording = if is_unwound { process_with_stack_copies() } else { process() };
    for number in 0..count {
        recording.full_sample(&stack_sample(PID, at(2 + number), slot(number), vec![0; 8]));
    }
    scratch.write(format!("{name}/{}", dump.file_name()), dump.bytes());
    recording.write(scratch.path(format!("{name}/perf.data")));
    names
}

/// Each ELF file with its inode and its bytes.
fn snapshot(scratch: &Scratch) -> BTreeMap<PathBuf, (u64, Vec<u8>)> {
    let state = |path: &Path| (path.metadata().unwrap().ino(), fs::read(path).unwrap());
    scratch.elves().into_iter().map(|path| (path.clone(), state(&path))).collect()
}

fn mapped_files(injected: &Injected) -> Vec<PathBuf> {
    let mappings = injected.data().mappings();
    let ours = mappings.iter().filter(|it| it.build_id.is_some() && it.is_executable());
    ours.map(|mapping| mapping.path_text().into()).collect()
}

#[test]
fn runs_with_one_pid_keep_their_names_in_every_mode() {
    for (mode, is_unwound) in
        COMPILATION_MODES.into_iter().flat_map(|mode| [(mode, false), (mode, true)])
    {
        let scratch = Scratch::new();
        let flags = [mode, &["--elf-dir", "elf", "--strict"]].concat();
        let mut runs = Vec::new();
        for (name, count) in [("first", 2), ("second", 3), ("third", 1)] {
            let names = write_run(&scratch, name, count, is_unwound);
            let before = snapshot(&scratch);
            let injected =
                scratch.inject_as(&format!("{name}/perf.data"), &format!("{name}/out"), &flags);
            assert_eq!(injected.stderr, "");
            let after = snapshot(&scratch);
            assert!(before.iter().all(|(path, old)| after.get(path) == Some(old)), "{mode:?}");
            runs.push((injected, names));
        }
        for (injected, names) in runs {
            for perf in perfs_for(mode) {
                assert_eq!(perf.names(&injected.output), names, "{mode:?} {perf:?}");
            }
        }
    }
}

#[test]
fn a_run_that_collides_has_all_its_files_in_one_folder_and_finds_it_again() {
    let scratch = Scratch::with(&process(), &[]);
    let inject = |names: &[&str], output| {
        let dump = dump_of(names);
        scratch.write(dump.file_name(), dump.bytes());
        scratch.inject_as("perf.data", output, &["-v"])
    };
    let names = [0, 1, 2].map(|number| format!("jitted-{PID}-{number}.so"));
    let first = inject(&["idle", "same", "old"], "first");
    assert_eq!(mapped_files(&first), names.each_ref().map(|name| scratch.path(name)));
    fs::remove_file(scratch.path(&names[0])).unwrap();

    let second = inject(&["idle", "same", "new"], "second");
    let folder = mapped_files(&second)[0].parent().unwrap().to_owned();
    assert_eq!(folder.parent(), Some(scratch.dir()));
    assert_eq!(mapped_files(&second), names.each_ref().map(|name| folder.join(name)));
    assert!(second.stderr.contains(folder.to_str().unwrap()), "{}", second.stderr);
    assert!(!scratch.path(&names[0]).exists());

    let before = snapshot(&scratch);
    inject(&["idle", "same", "new"], "again");
    assert!(snapshot(&scratch) == before && scratch.read("again") == scratch.read("second"));
}

#[test]
fn a_repeated_run_writes_only_the_files_that_are_gone() {
    let large = vec![0x90; 600_000];
    let mut dump = dump_of(&["small", "gone"]);
    dump.load(at(1), slot(2), "large", &large);
    let scratch = Scratch::with(&process(), &[&dump]);
    let first = scratch.inject(&[]);
    let gone = mapped_files(&first).remove(1);
    fs::remove_file(&gone).unwrap();
    let before = snapshot(&scratch);
    scratch.inject(&[]);
    let mut after = snapshot(&scratch);
    assert!(after.remove(&gone).is_some() && after == before);
}

#[test]
fn whatever_else_has_a_files_name_or_its_folders_stays() {
    let plants: [fn(&Path); 6] = [
        |name| fs::write(name, "").unwrap(),
        |name| fs::create_dir_all(name.join("inner")).unwrap(),
        |name| symlink(name.with_file_name("private"), name).unwrap(),
        |name| symlink(name.with_file_name("private/absent"), name).unwrap(),
        |name| fs::hard_link(name.with_file_name("private/precious"), name).unwrap(),
        |name| _ = output_of(std::process::Command::new("mkfifo").arg(name)),
    ];
    for (plant, mode) in
        plants.into_iter().flat_map(|plant| [(plant, &[][..]), (plant, &["--pack"])])
    {
        let scratch = Scratch::with(&process(), &[&dump_of(&["only"])]);
        scratch.write("private/precious", "precious");
        let name = mapped_files(&scratch.inject(mode)).remove(0);
        fs::remove_file(&name).unwrap();
        plant(&name);
        let inode = name.symlink_metadata().unwrap().ino();
        let moved = mapped_files(&scratch.inject(mode)).remove(0);
        assert_eq!((moved.file_name(), symbols(&moved)), (name.file_name(), vec!["only".into()]));

        let folder = moved.parent().unwrap();
        fs::remove_dir_all(folder).unwrap();
        plant(folder);
        assert_eq!(symbols(&mapped_files(&scratch.inject(mode))[0]), ["only"]);
        assert_eq!(name.symlink_metadata().unwrap().ino(), inode);
        assert_eq!(fs::read_dir(scratch.path("private")).unwrap().count(), 1);
        assert_eq!(scratch.read("private/precious"), b"precious");
    }
}

#[test]
fn a_file_that_differs_only_in_its_last_byte_is_not_used() {
    for size in [64, 600_000] {
        let mut dump = Dump::new(PID);
        dump.load(at(1), CODE, "only", &vec![0x90; size]);
        let scratch = Scratch::with(&process(), &[&dump]);
        let name = mapped_files(&scratch.inject(&[])).remove(0);
        let whole = scratch.read(&name);
        let damaged = [&whole[..whole.len() - 1], b"?"].concat();
        scratch.write(&name, &damaged);
        assert!(scratch.read(&mapped_files(&scratch.inject(&[]))[0]) == whole);
        assert!(scratch.read(&name) == damaged);
    }
}

#[test]
fn a_strangers_file_or_folder_in_a_world_writable_folder_is_not_relied_on() {
    let scratch = Scratch::with(&process(), &[&dump_of(&["only"])]);
    fs::set_permissions(scratch.dir(), fs::Permissions::from_mode(0o1777)).unwrap();
    let give_away = |path: &Path| {
        if lchown(path, Some(54_321), None).is_err() {
            skip("only root can give a file away");
        }
    };
    let first = mapped_files(&scratch.inject(&[])).remove(0);
    give_away(&first);
    let second = mapped_files(&scratch.inject(&[])).remove(0);
    assert_ne!(second, first);
    give_away(second.parent().unwrap());
    let third = mapped_files(&scratch.inject(&[])).remove(0);
    assert!(third != first && third != second, "{third:?}");
}

#[test]
fn runs_at_the_same_time_all_keep_their_names() {
    let scratch = Scratch::new();
    let expected = ["a", "b", "c"].map(|name| (name, write_run(&scratch, name, 300, false)));
    let mut runs = Vec::new();
    for (name, _) in &expected {
        for output in ["one", "two"] {
            let mut command = scratch.command();
            command.args(["-i", &format!("{name}/perf.data"), "-o", &format!("{name}/{output}")]);
            runs.push(command.args(["--elf-dir", "elf"]).stdin(Stdio::null()).spawn().unwrap());
        }
    }
    for mut run in runs {
        assert!(run.wait().unwrap().success());
    }
    for (name, names) in expected {
        for output in ["one", "two"] {
            assert_eq!(perf().names(&scratch.path(name).join(output)), names);
        }
    }
}
