//! `jitinject inspect`, on made-up files and on those of real runtimes.

use crate::support::*;
use serde_json::{Value, json};

fn inspect(scratch: &Scratch, file: &str) -> Value {
    scratch.run(&["inspect", file, "--records", "--json"]).success().json()
}

fn each<'a>(list: &'a Value, key: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|item| &item[key]).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// Each line table gives its function lines, unless it has bytecode offsets.
#[track_caller]
fn assert_no_table_is_lost(json: &Value) {
    let mut faults = json["faults"].as_array().unwrap().iter();
    let baseline = faults.find(|fault| fault["code"] == "bytecode-offsets");
    let baseline = baseline.map_or(0, |fault| fault["count"].as_u64().unwrap());
    let count = |key: &str| json["usable"][key].as_u64().unwrap();
    assert_eq!(json["counts"]["line_tables"], count("with_lines") + baseline, "{}", json["path"]);
    assert!(count("with_first_line") >= baseline, "{}", json["path"]);
}

fn sound_dump() -> Dump {
    let mut dump = Dump::new(PID);
    dump.lines(at(1), CODE, &[(CODE, 3, "/a.c"), (CODE + 8, 4, "/a.c")]).load(
        at(1),
        CODE,
        "first",
        &NOPS,
    );
    dump.load(at(2), CODE + 64, "second", &NOPS).moved(at(3), CODE, CODE + 0x100, 64, 0);
    dump
}

#[test]
fn a_sound_dump_passes_strict_and_nothing_is_written() {
    let scratch = Scratch::new();
    scratch.write("a.dump", sound_dump().close(at(4)).bytes());
    let text = scratch.run(&["inspect", "--strict", "--records", "a.dump"]).success().stdout;
    assert_has(&text, &["jitdump", "x86-64", "2 functions, 1 move, 1 line table", "No faults."]);
    assert_has(&text, &["0x70000000 line 3 of /a.c", "load 0x70000040 size 64 index 1  second"]);

    let json = inspect(&scratch, "a.dump");
    assert_eq!(
        (&json["version"], &json["kind"], &json["pid"]),
        (&json!(1), &json!("jitdump"), &json!(PID))
    );
    assert_eq!(
        json["usable"],
        json!({"functions": 2, "with_code": 2, "with_lines": 1, "with_first_line": 0, "with_inline_tree": 0, "with_unwinding": 0})
    );
    assert_eq!(each(&json["records"], "kind"), ["lines", "load", "load", "move", "close"]);
    assert_eq!(json["records"][3]["to"], "0x70000100");
    assert_eq!(scratch.files(), ["a.dump"]);
}

#[test]
fn rows_are_shown_with_their_columns_and_first_lines_are_counted_apart() {
    let mut dump = Dump::of_v8(PID);
    let rows = [(CODE + 0x40, 4, 7, "/a.js"), (CODE + 0x44, 5, 12, "/a.js")];
    dump.lines_with_columns(at(1), CODE, &rows).load(at(1), CODE, "JS:^f /a.js:3:11", &NOPS);
    let scratch = Scratch::new();
    scratch.write("a.dump", dump.bytes());
    let text = scratch.run(&["inspect", "--records", "a.dump"]).success().stdout;
    assert_has(&text, &["line 4 column 7 of /a.js", "line 5 column 12\n"]);
    assert_has(&text, &["0 with lines, 1 with only their first line", "bytecode-offsets (repair)"]);
    assert_eq!(each(&inspect(&scratch, "a.dump")["records"][0]["rows"], "column"), [7, 12]);
}

#[test]
fn each_fault_has_its_offsets_and_what_perf_inject_would_do() {
    let mut dump = sound_dump();
    let first = dump.offset();
    let second = dump.load(at(4), CODE + 0x200, "red\x1b[31m", &NOPS).offset();
    let cut = dump.load(at(4), CODE + 0x300, b"\n\xff", &NOPS).offset();
    let scratch = Scratch::new();
    scratch.write("a\x07.dump", dump.garbage(&[0; 5]).bytes());

    let faults = &inspect(&scratch, "a\x07.dump")["faults"];
    assert_eq!(each(faults, "code"), ["cut-short", "control-character"]);
    assert_eq!(each(faults, "offsets"), [&json!([cut]), &json!([first, second])]);
    assert_eq!(each(faults, "is_loss"), [true, false]);
    let text = scratch.run(&["inspect", "--strict", "--records", "a\x07.dump"]).exits(3).stdout;
    assert_has(
        &text,
        &[&format!("at offsets {first}, {second}"), "perf inject: stops there", "red\\x1b[31m"],
    );
    assert!(text.chars().all(|character| character == '\n' || !character.is_control()));
}

#[test]
fn many_faults_are_all_counted_and_the_first_are_placed() {
    let (mut dump, mut offsets) = (Dump::new(PID), Vec::new());
    for number in 0..5000 {
        offsets.push(dump.offset());
        dump.load(at(1), CODE + number, "\t", &[0xc3]);
    }
    let scratch = Scratch::new();
    scratch.write("a.dump", dump.bytes());
    let fault = &inspect(&scratch, "a.dump")["faults"][0];
    assert_eq!((&fault["count"], &fault["offsets"]), (&json!(5000), &json!(offsets[..1000])));
    assert_has(&scratch.run(&["inspect", "a.dump"]).success().stdout, &["and 4990 more"]);
}

#[test]
fn maps_and_agent_dumps_are_told_by_their_contents() {
    let scratch = Scratch::new();
    scratch.write("symbols", "1000 10 one\n\nnonsense\n2000 10 two\n");
    let json = inspect(&scratch, "symbols");
    assert_eq!(json["kind"], "perf-map");
    assert_eq!(
        (&json["faults"][0]["lines"], &json["faults"][0]["offsets"]),
        (&json!([3]), &json!([13]))
    );
    assert_eq!(each(&json["records"], "name"), ["one", "nonsense", "two"]);

    let mut dump = OprofileDump::new(100);
    scratch.write(
        "agent",
        dump.load(101, CODE, "f", &NOPS)
            .lines(101, CODE, &[(CODE, 1, "/a.c")])
            .unload(102, CODE)
            .bytes(),
    );
    let json = inspect(&scratch, "agent");
    assert_eq!((&json["kind"], &json["faults"]), (&json!("oprofile"), &json!([])));
    assert_eq!(each(&json["records"], "kind"), ["load", "lines", "unload"]);
}

#[test]
fn the_wrong_file_is_named_for_what_it_is() {
    let scratch = Scratch::new();
    let files: [(&[u8], _); 5] = [
        (b"\x7fELF\x02\x01", "is an ELF file"),
        (b"\x1f\x8b\x08", "is a gzip file"),
        (b"", "is an empty file"),
        (b"some prose\n", "unknown kind"),
        (b"DTiJ\x01\0\0\0", "ends inside its header"),
    ];
    for (bytes, cause) in files {
        scratch.write("wrong", bytes);
        assert_has(&scratch.run(&["inspect", "wrong"]).exits(1).stderr, &["wrong", cause]);
    }
}

#[test]
fn a_recording_gets_the_verdict_that_a_run_gives() {
    let mut recording = Recording::new();
    recording.jit_process(PID).jit_process(PID + 1);
    recording.sample(PID, at(5), CODE + 64).sample(PID, at(6), CODE + 0x108).sample(
        PID + 1,
        at(7),
        CODE,
    );
    let scratch = Scratch::with(&recording, &[]);
    scratch.write(format!("dumps/jit-{PID}.dump"), sound_dump().bytes());
    let before = scratch.files();

    let args = ["inspect", "perf.data", "--jit-dir", "dumps"];
    let text = scratch.run(&[&args[..], &["--strict"]].concat()).exits(3).stdout;
    let missing = format!("/nonexistent/jit-{}.dump", PID + 1);
    assert_has(
        &text,
        &["monotonic", &missing, "name 2 of 3 samples", "1 with a line", "dump-missing"],
    );
    let json = scratch.run(&[&args[..], &["--json"]].concat()).success().json();
    assert_eq!(each(&json["processes"], "pid"), [PID, PID + 1]);
    assert_eq!(scratch.files(), before);

    let run = scratch.inject(&args[2..]).json;
    for part in ["functions", "samples", "sources", "warnings"] {
        assert_eq!(json["report"][part], run[part]);
    }
}

/// Tries every offset for a load whose sizes add up, so it depends on no record before it.
fn whole_loads(dump: &[u8]) -> Vec<u64> {
    let is_load = |&offset: &usize| {
        let rest = &dump[offset..];
        let size = Endian::Little.u32(rest, 4) as usize;
        (57..=rest.len()).contains(&size)
            && memchr::memchr(0, &rest[56..size]).is_some_and(|name| {
                name > 0 && (size - 57 - name) as u64 == Endian::Little.u64(rest, 40)
            })
    };
    let is_kind_0 = |&offset: &usize| {
        dump[offset] == 0 && dump[offset + 3] == 0 && dump[offset + 1] | dump[offset + 2] == 0
    };
    (40..dump.len().saturating_sub(57))
        .filter(is_kind_0)
        .filter(is_load)
        .map(|it| it as u64)
        .collect()
}

#[track_caller]
fn check_loads(scratch: &Scratch, file: &str) -> Value {
    let json = inspect(scratch, file);
    let loads = json["records"].as_array().unwrap().iter().filter(|it| it["kind"] == "load");
    let expected = whole_loads(&scratch.read(file));
    assert_eq!(
        loads.map(|it| it["offset"].as_u64().unwrap()).collect::<Vec<_>>(),
        expected,
        "{file}"
    );
    // A fork's second copy of a load is listed, but used once.
    let bytes = scratch.read(file);
    let is_copied = each(&json["faults"], "code").contains(&&json!("written-again"));
    let heads = expected.iter().map(|&offset| &bytes[offset as usize..][..56]);
    let distinct = heads.collect::<std::collections::HashSet<_>>().len();
    let used = if is_copied { distinct } else { expected.len() };
    assert_eq!(json["usable"]["functions"], used, "{file}");
    json
}

#[test]
fn the_dumps_of_other_projects_yield_all_their_loads() {
    let outside = outside();
    let dumps: Vec<_> =
        outside.files().into_iter().filter(|file| file.ends_with(".dump")).collect();
    assert!(dumps.len() >= 10);
    for file in &dumps {
        if file.ends_with("jit-julia-partial.dump") {
            assert_has(&outside.run(&["inspect", file]).exits(1).stderr, &["conversion to text"]);
            continue;
        }
        let json = check_loads(&outside, file);
        assert_no_table_is_lost(&json);
        let has_loss = each(&json["faults"], "is_loss").contains(&&json!(true));
        assert_eq!(has_loss, file.ends_with("partial.dump"), "{file}");
    }
}

#[test]
fn the_maps_of_other_projects_yield_all_their_entries() {
    let outside = outside();
    let is_map = |file: &String| file.ends_with(".map") || file.contains("perf-map");
    let maps: Vec<_> = outside.files().into_iter().filter(is_map).collect();
    assert!(maps.len() >= 5);
    for file in &maps {
        let is_entry = |line: &&str| {
            let mut numbers = line.split(' ').map(|word| u64::from_str_radix(word, 16).ok());
            numbers
                .next()
                .flatten()
                .zip(numbers.next().flatten())
                .is_some_and(|(start, size)| start.checked_add(size).is_some())
        };
        let entries =
            String::from_utf8(outside.read(file)).unwrap().lines().filter(is_entry).count();
        let json = outside.run(&["inspect", file, "--json"]).success().json();
        assert_eq!(json["usable"]["functions"], entries, "{file}");
    }
}

#[test]
fn a_dump_that_forked_children_wrote_into_yields_all_its_loads() {
    let case = Case::unpack("cpython313-fork");
    let is_parents = |file: &String| file.ends_with(".dump") && !case.read(file).is_empty();
    let json = check_loads(&case, &case.files().into_iter().find(is_parents).unwrap());
    assert_eq!(each(&json["faults"], "code"), ["written-again"]);
    assert_eq!(json["usable"]["with_unwinding"], json["usable"]["functions"]);
}

#[test]
fn the_usual_dumps_of_real_runtimes_have_no_loss() {
    for name in [
        "node20-fp",
        "node24-dwarf",
        "node26-modules",
        "julia",
        "jvm17",
        "cpython313-dwarf",
        "dotnet10",
        "bun",
    ] {
        let case = Case::unpack(name);
        let file = case.files().into_iter().find(|file| file.ends_with(".dump")).unwrap();
        let json = case.run(&["inspect", &file, "--json"]).success().json();
        assert!(
            each(&json["faults"], "is_loss").iter().all(|loss| *loss == false),
            "{name}: {json}"
        );
        assert_no_table_is_lost(&json);
    }
}
