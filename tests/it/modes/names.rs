//! What perf prints in each mode.

use super::*;

const SLOTS: u64 = 24;

/// A random run of processes that load, replace, move and fork, and what each sample must show.
pub struct History {
    pub scratch: Scratch,
    names: Vec<String>,
    lines: Vec<Option<String>>,
}

#[derive(Clone, Copy)]
struct Code {
    serial: u64,
    /// The process that loaded it, and its code index there.
    origin: (u32, u64),
    size: u64,
    has_lines: bool,
}

impl History {
    pub fn new(seed: u64, mut recording: Recording) -> Self {
        let mut state = seed;
        let mut random = |below: u64| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) % below
        };
        let mut processes = vec![(Dump::new(PID), BTreeMap::<u64, Code>::new())];
        let (mut names, mut lines) = (Vec::new(), Vec::new());
        for step in 1..300 {
            let (time, child) = (at(step), PID + processes.len() as u32);
            let chosen = random(processes.len() as u64) as usize;
            let (dump, live) = &mut processes[chosen];
            let (pid, place, free) = (dump.pid, random(SLOTS), random(SLOTS));
            match (random(40), live.get(&place).copied()) {
                (0, _) if child < PID + 4 => {
                    recording.fork(pid, time, child);
                    recording.marker(child, time + 1, format!("/nonexistent/jit-{child}.dump"));
                    let inherited = live.clone();
                    processes.push((Dump { time, ..Dump::new(child) }, inherited));
                }
                (1, _) => drop(recording.anon(pid, time, CODE, CODE_SIZE).round()),
                (2..8, Some(code)) if code.origin.0 == pid && !live.contains_key(&free) => {
                    dump.moved(time, slot(place), slot(free), code.size, code.origin.1);
                    live.remove(&place);
                    live.insert(free, code);
                }
                (12.., Some(code)) => {
                    let offset = random(code.size);
                    let ip = slot(place) + offset;
                    recording.full_sample(&stack_sample(pid, time, ip, vec![0; 8]));
                    names.push(format!("function{}", code.serial));
                    let line = format!("/src/{}.js:{}", code.serial, 1 + offset / 16);
                    lines.push(code.has_lines.then_some(line));
                }
                _ => {
                    let (size, has_lines) = (16 + 16 * random(4), random(3) > 0);
                    let (origin, file) = ((pid, dump.next_index), format!("/src/{step}.js"));
                    if has_lines {
                        let row = |row| (slot(place) + 16 * row, 1 + row as i32, &file);
                        dump.lines(time, slot(place), &Vec::from_iter((0..size / 16).map(row)));
                    }
                    dump.load(time, slot(place), format!("function{step}"), &NOPS[..size as usize]);
                    live.insert(place, Code { serial: step, origin, size, has_lines });
                }
            }
        }
        assert!(processes.len() > 1 && names.len() > 50, "seed {seed} makes a dull history");
        let dumps: Vec<_> = processes.iter().map(|(dump, _)| dump).collect();
        Self { scratch: Scratch::with(&recording, &dumps), names, lines }
    }

    fn check_every_mode(&self) {
        for mode in COMPILATION_MODES {
            remove_elves(&self.scratch);
            let injected = self.scratch.inject(mode);
            assert_eq!(injected.json["elf_files"], self.scratch.elves().len(), "{mode:?}");
            for perf in perfs() {
                assert_eq!(perf.names(&injected.output), self.names, "{mode:?} {perf:?}");
                assert_eq!(perf.lines(&injected.output), self.lines, "{mode:?} {perf:?}");
            }
        }
    }
}

#[test]
fn names_and_lines_last_through_reuse_moves_and_forks() {
    History::new(1, process()).check_every_mode();
}

#[test]
fn names_and_lines_last_in_a_recording_with_stack_copies() {
    History::new(2, process_with_stack_copies()).check_every_mode();
}

#[test]
fn samples_without_lines_do_not_cost_other_functions_theirs() {
    // For an unwinder neighbours share a file, in which the bare one gets line 0.
    let cases = [
        (process(), vec![vec!["bare"], vec!["late", "full"]]),
        (process_with_stack_copies(), vec![vec!["bare", "late", "full"]]),
    ];
    for (mut recording, files) in cases {
        let (mut dump, gap) = (Dump::new(PID), 300);
        dump.load(at(1), CODE, "bare", &[0x90; 512]);
        dump.lines(at(1), CODE + 512, &[(CODE + 512 + gap, 3, "/src/late.js")]);
        dump.load(at(1), CODE + 512, "late", &[0x90; 512]);
        dump.lines(at(1), CODE + 1024, &[(CODE + 1024, 7, "/src/full.js")]);
        dump.load(at(1), CODE + 1024, "full", &NOPS);
        // perf gives up on a file after 124 failed lookups in a row.
        let offsets = (1..gap).chain(513..512 + gap).chain([1030]);
        for (step, offset) in (2..).zip(offsets) {
            recording.full_sample(&stack_sample(PID, at(step), CODE + offset, vec![0; 8]));
        }
        let scratch = Scratch::with(&recording, &[&dump]);
        let injected = scratch.inject(&["--pack"]);
        assert_eq!(groups(&scratch), files);
        for perf in perfs() {
            let lines = perf.lines(&injected.output);
            assert_eq!(lines.last().unwrap().as_deref(), Some("/src/full.js:7"), "{perf:?}");
            assert_eq!(lines[0], None);
        }
    }
}

#[test]
fn annotation_shows_each_function_its_own_code() {
    need(&["objdump"]);
    for mut recording in [process(), process_with_stack_copies()] {
        let mut dump = Dump::new(PID);
        for (number, byte) in (0..).zip([0x11, 0x22, 0x33]) {
            let mov_and_return = [0xb8, byte, byte, byte, byte, 0xc3];
            dump.load(at(1), slot(number), format!("function{number}"), &mov_and_return);
            recording.full_sample(&stack_sample(PID, at(2 + number), slot(number), vec![0; 8]));
        }
        let scratch = Scratch::with(&recording, &[&dump]);
        for mode in COMPILATION_MODES {
            let injected = scratch.inject(mode);
            for perf in perfs() {
                let text = perf.annotate(&injected.output, "function1");
                let shown = ["0x11111111", "0x22222222", "0x33333333"].map(|n| text.contains(n));
                assert_eq!(shown, [false, true, false], "{mode:?} {perf:?}\n{text}");
            }
        }
    }
}

#[test]
fn an_elf_from_another_run_gives_no_name() {
    for mode in COMPILATION_MODES {
        let mut recording = process();
        recording.sample(PID, at(2), slot(0) + 1);
        let [first, second] = ["first", "other"].map(|name| {
            let scratch = Scratch::with(&recording, &[&dump_of(&[name])]);
            (scratch.inject(mode), scratch)
        });
        let names = |perf: &Perf| perf.names(&first.0.output);
        perfs().iter().for_each(|perf| assert_eq!(names(perf), ["first"]));
        fs::copy(&second.1.elves()[0], &first.1.elves()[0]).unwrap();
        perfs().iter().for_each(|perf| assert_eq!(names(perf), [UNKNOWN], "{mode:?} {perf:?}"));
    }
}

#[test]
fn a_folder_that_perf_would_take_for_a_text_map_still_works() {
    let mut recording = process();
    recording.sample(PID, at(2), slot(0) + 1);
    let scratch = Scratch::with(&recording, &[&dump_of(&["named"])]);
    let folder = tempfile::Builder::new().prefix("perf-1").tempdir_in("/tmp").unwrap();
    let injected = scratch.inject(&["--elf-dir", folder.path().to_str().unwrap()]);
    let path = injected.data().mappings().pop().unwrap().path_text();
    assert!(!path.starts_with("/tmp/perf-") && Path::new(&path).is_file(), "{path}");
    perfs().iter().for_each(|perf| assert_eq!(perf.names(&injected.output), ["named"]));
}
