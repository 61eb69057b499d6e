//! Which files are written, where, and under what names.

use std::os::unix::fs::symlink;

use super::names::History;
use super::*;

fn file_name(number: u64) -> String {
    format!("jitted-{PID}-{number}.so")
}

#[test]
fn only_sampled_keeps_every_function_that_a_sample_can_show() {
    let fields = field::USUAL | field::BRANCH_STACK | field::REGS_USER | field::STACK_USER;
    let event = Event { registers: 0xff_0fff, ..Event::new(fields) };
    let mut recording = Recording::with(Layout { events: vec![event], ..Layout::default() });
    let names = ["ip", "caller", "from", "to", "register", "stack", "idle"];
    let mut sample = stack_sample(PID, at(2), slot(0), (slot(5) + 9).to_le_bytes().to_vec());
    (sample.callers, sample.branches) = (vec![slot(1) + 9], vec![(slot(2), slot(3))]);
    sample.registers[0] = slot(4) + 9;
    recording.jit_process(PID).full_sample(&sample);
    let mut dump = dump_of(&names);
    dump.load(at(3), slot(0), "too late", &NOPS);
    let scratch = Scratch::with(&recording, &[&dump]);

    let injected = scratch.inject(&["--only-sampled"]);
    assert_eq!(contents(&scratch).into_values().flatten().collect::<Vec<_>>(), names[..6]);
    assert_eq!(injected.json["functions"], 8);
    for mapping in injected.data().mappings().iter().filter(|found| found.build_id.is_some()) {
        assert!(Path::new(&mapping.path_text()).is_file(), "{mapping:?}");
    }
    remove_elves(&scratch);
    scratch.inject(&["--only-sampled", "--pack"]);
    assert_eq!(groups(&scratch), [&names[..6]]);
}

#[test]
fn only_sampled_keeps_everything_with_aux_trace_and_says_why() {
    let mut recording = process();
    let header = recording.body().u64s(&[8, 0, 0]).u32(0).u32(PID).u32(0).u32(0).done();
    recording.sample(PID, at(2), slot(0)).raw(kind::AUXTRACE, 0, &header).payload(&[0; 8]);
    let scratch = Scratch::with(&recording, &[&dump_of(&["sampled", "idle"])]);
    assert!(scratch.inject(&["--only-sampled"]).warnings().contains(&"aux-keeps-all"));
    assert_eq!(groups(&scratch), [["idle"], ["sampled"]]);
}

#[test]
fn moves_share_the_file_of_their_load() {
    let (mut recording, mut dump) = (process(), dump_of(&["mover"]));
    for step in 0..50 {
        dump.moved(at(2 + step), slot(step), slot(step + 1), 64, 0);
    }
    recording.sample(PID, at(60), slot(50));
    for mode in COMPILATION_MODES {
        let scratch = Scratch::with(&recording, &[&dump]);
        let last = scratch.inject(mode).data().mappings().pop().unwrap();
        assert_eq!(groups(&scratch), [["mover"]], "{mode:?}");
        assert_eq!((last.start, last.path_text().into()), (slot(50), scratch.elves().remove(0)));
    }
}

#[test]
fn repeated_indexes_get_names_that_hold_across_modes_and_as_the_dump_grows() {
    const STEP: u64 = 1_000_000_000;
    let (mut recording, mut dump) = (process(), Dump::new(PID));
    let indexes = [7, 7, 7 + STEP, u64::MAX, 7, u64::MAX];
    let numbers = [7, 7 + STEP, 7 + 2 * STEP, u64::MAX, 7 + 3 * STEP, STEP - 1];
    let mut expected = BTreeMap::new();
    recording.sample(PID, at(20), slot(4));
    let scratch = Scratch::with(&recording, &[]);
    for (place, (index, number)) in (0..).zip(indexes.into_iter().zip(numbers)) {
        dump.next_index = index;
        dump.load(at(1 + place), slot(place), format!("function{place}"), &NOPS);
        expected.insert(file_name(number), vec![format!("function{place}")]);
        scratch.write(dump.file_name(), dump.bytes());
        scratch.inject(&[]);
        assert_eq!(contents(&scratch), expected);
        remove_elves(&scratch);
    }
    scratch.inject(&["--only-sampled"]);
    assert_eq!(contents(&scratch), [(file_name(numbers[4]), vec!["function4".into()])].into());
}

#[test]
fn packs_are_few_and_keep_processes_apart() {
    let (mut recording, mut dumps) = (Recording::new(), Vec::new());
    for (pid, count) in [(PID, 40_000), (PID + 1, 3)] {
        let mut dump = Dump::new(pid);
        for number in 0..count {
            dump.load(at(1), CODE + 16 * number, format!("function{number}"), &NOPS[..16]);
        }
        recording.jit_process(pid).sample(pid, at(2), CODE + 16 * (count - 1));
        dumps.push(dump);
    }
    let scratch = Scratch::with(&recording, &[&dumps[0], &dumps[1]]);
    let injected = scratch.inject(&["--pack"]);
    let count = |pid: u32| {
        let packs = contents(&scratch).into_iter();
        let packs = packs.filter(|(name, _)| name.starts_with(&format!("jitted-{pid}-pack-")));
        packs.fold((0, 0), |(files, functions), (_, all)| (files + 1, functions + all.len()))
    };
    assert_eq!([count(PID), count(PID + 1)], [(2, 40_000), (1, 3)]);
    for perf in perfs() {
        assert_eq!(perf.names(&injected.output), ["function39999", "function2"]);
    }
}

#[test]
fn only_unwinding_keeps_far_functions_in_different_packs() {
    let mut dump = dump_of(&["a", "b", "idle"]);
    dump.load(at(1), slot(0) + (1 << 30), "far", &NOPS);
    for (mut recording, expected) in [
        (process(), vec![vec!["a", "b", "idle", "far"]]),
        (process_with_stack_copies(), vec![vec!["a", "b"], vec!["far"], vec!["idle"]]),
    ] {
        for address in [slot(0), slot(1), slot(0) + (1 << 30)] {
            recording.full_sample(&stack_sample(PID, at(2), address, vec![0; 8]));
        }
        let scratch = Scratch::with(&recording, &[&dump]);
        scratch.inject(&["--pack"]);
        assert_eq!(groups(&scratch), expected);
    }
}

#[test]
fn the_output_does_not_depend_on_the_number_of_threads() {
    for recording in [process(), process_with_stack_copies()] {
        let scratch = History::new(3, recording).scratch;
        for mode in COMPILATION_MODES {
            let [one, three, many] = ["1", "3", "40"].map(|threads| {
                remove_elves(&scratch);
                Run::of(scratch.command().args(mode).env("RAYON_NUM_THREADS", threads)).success();
                let files = scratch.files().into_iter();
                files.map(|name| (scratch.read(&name), name)).collect::<Vec<_>>()
            });
            assert!(one.len() > 6 && one == three && one == many, "{mode:?}");
        }
    }
}

#[test]
fn an_elf_never_takes_the_place_of_an_input_or_the_output() {
    let (name, dump) = (file_name(1), dump_of(&["first", "second"]));
    for (renamed, args) in [
        ("perf.data", vec!["-i", &name, "-o", "out"]),
        ("perf.data", vec!["-o", "out"]),
        (&dump.file_name(), vec!["-o", "out"]),
    ] {
        let scratch = Scratch::with(&process(), &[&dump]);
        let bytes = scratch.read(renamed);
        fs::rename(scratch.path(renamed), scratch.path(&name)).unwrap();
        symlink(&name, scratch.path(renamed)).unwrap();
        let stderr = scratch.run(&args).exits(1).stderr;
        assert!(stderr.contains(&name) && stderr.contains("--elf-dir"), "{stderr}");
        assert!(scratch.read(&name) == bytes && !scratch.path("out").exists());
    }
    Scratch::with(&process(), &[&dump]).run(&["-o", &name]).exits(1);
}

#[test]
fn the_elf_folder_is_made_and_recorded_by_its_canonical_path() {
    let scratch = Scratch::with(&process(), &[&dump_of(&["only"])]);
    fs::create_dir(scratch.path("real")).unwrap();
    symlink("real", scratch.path("link")).unwrap();
    let mapping = scratch.inject(&["--elf-dir", "link/./new/er"]).data().mappings().pop().unwrap();
    let expected = scratch.path("real/new/er").join(file_name(0));
    assert_eq!(mapping.path_text(), expected.to_str().unwrap());
    assert_eq!(symbols(&expected), ["only"]);
}

#[test]
fn an_unusable_elf_folder_fails_the_run_and_names_the_flag() {
    let scratch = Scratch::with(&process(), &[&dump_of(&["only"])]);
    let mut too_deep = scratch.dir().to_str().unwrap().to_owned();
    while too_deep.len() < 4070 {
        too_deep += "/123456789";
    }
    let before = scratch.files();
    for folder in ["perf.data", "perf.data/below", &too_deep] {
        let stderr = scratch.run(&["--elf-dir", folder]).exits(1).stderr;
        assert!(stderr.contains("--elf-dir"), "{stderr}");
        assert_eq!(scratch.files(), before);
    }
}

#[test]
fn a_thousand_dumps_in_as_many_folders_need_few_descriptors() {
    let (scratch, mut recording) = (Scratch::new(), Recording::new());
    for pid in PID..PID + 1000 {
        let mut dump = Dump::new(pid);
        dump.load(at(1), CODE, "only", &NOPS);
        let path = scratch.write(format!("{pid}/{}", dump.file_name()), dump.bytes());
        recording.exec(pid, at(0), "jit").marker(pid, at(0) + 1, path);
        recording.anon(pid, at(0) + 2, CODE, CODE_SIZE);
    }
    recording.write(scratch.path("perf.data"));
    let mut shell = scratch.program("sh");
    shell.args(["-c", "ulimit -n 64 && exec \"$0\"", env!("CARGO_BIN_EXE_jitinject")]);
    let stderr = Run::of(shell.env("RAYON_NUM_THREADS", "100")).success().stderr;
    assert!(!stderr.contains("open files"), "{stderr}");
    let beside_dump = |pid| scratch.path(format!("{pid}/jitted-{pid}-0.so"));
    assert_eq!(scratch.elves(), (PID..PID + 1000).map(beside_dump).collect::<Vec<_>>());
}

#[test]
fn map_entries_are_packed_in_every_mode_until_their_offsets_run_out() {
    const HUGE: u64 = 500 << 20;
    let (mut recording, far) = (Recording::new(), 0x7000_0000_0000);
    recording.exec(PID, at(0), "jit").anon(PID, at(1), CODE, CODE_SIZE).anon(
        PID,
        at(1),
        far,
        10 * HUGE,
    );
    let small = [(slot(0), 64, "one".into()), (slot(1), 64, "two".into())];
    let huge = (0..10).map(|number| (far + number * HUGE, HUGE, format!("huge{number}")));
    let (mut map, mut names) = (String::new(), Vec::new());
    for (step, (start, size, name)) in (2..).zip(small.into_iter().chain(huge)) {
        recording.sample(PID, at(step), start + size - 1);
        map += &format!("{start:x} {size:x} {name}\n");
        names.push(name);
    }
    for mode in COMPILATION_MODES {
        let scratch = Scratch::with(&recording, &[]);
        scratch.write(format!("perf-{PID}.map"), &map);
        let injected = scratch.inject(mode);
        assert_eq!(scratch.elves().len(), 10, "{mode:?}");
        assert_eq!(groups(&scratch)[9], ["one", "two", "huge0"]);
        perfs().iter().for_each(|perf| assert_eq!(perf.names(&injected.output), names));
    }
}
