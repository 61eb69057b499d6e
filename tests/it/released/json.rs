//! The fields of each JSON object, with their types.

use std::collections::BTreeSet;

use serde_json::Value;

use super::*;

const REPORT: &str = "
    functions:number elf_files:number
    samples.total:number samples.jit_named:number samples.jit_with_line:number
    samples.jit_unnamed:number samples.unnamed.no_source:number
    samples.unnamed.source_damaged:number samples.unnamed.never_reported:number
    samples.unnamed.ambiguous:number
    sources[].path:string sources[].kind:string sources[].pid:number
    sources[].repairs[].code:string sources[].repairs[].count:number
    sources[].repairs[].message:string
    warnings[].code:string warnings[].message:string";

const COUNTS: &str =
    "functions:number moves:number unloads:number line_tables:number unwind_tables:number";

/// Adds each leaf of `value` as `PATH:TYPE`.
fn collect_fields(value: &Value, path: &str, fields: &mut BTreeSet<String>) {
    let kind = match value {
        Value::Object(members) => {
            for (key, member) in members {
                collect_fields(member, &format!("{path}.{key}"), fields);
            }
            return;
        }
        Value::Array(items) => {
            items.iter().for_each(|item| collect_fields(item, &format!("{path}[]"), fields));
            return;
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    fields.insert(format!("{path}:{kind}"));
}

#[track_caller]
fn assert_has(object: &Value, expected: &str) {
    let mut fields = BTreeSet::new();
    collect_fields(object, "", &mut fields);
    for field in expected.split_whitespace() {
        assert!(fields.contains(&format!(".{field}")), "{field} is not in {object:#}");
    }
}

/// What a command writes for `--json -`.
#[track_caller]
fn json_of(scratch: &Scratch, args: &[&str]) -> Value {
    let json = scratch.run(&[args, &["--json", "-"]].concat()).json();
    assert_eq!(json["version"], 1);
    json
}

#[test]
fn a_run() {
    let report = json_of(&workload(), &[]);
    assert_has(&report, REPORT);
    assert_has(&report["sources"][0]["counts"], COUNTS);
    assert_eq!(report["sources"][0]["kind"], "jitdump");
}

#[test]
fn a_runs_functions_and_advisory_marks() {
    assert_has(
        &json_of(&workload(), &[]),
        "samples.jit_with_first_line:number warnings[].advisory:boolean
        sampled_functions[].name:string sampled_functions[].file:string
        sampled_functions[].samples:number sampled_functions[].samples_on_stack:number",
    );
}

#[test]
fn a_runs_lines_and_nearest_samples() {
    assert_has(
        &json_of(&workload(), &[]),
        "sampled_functions[].samples_nearest:number
        sampled_lines[].function:string sampled_lines[].file:string
        sampled_lines[].line:number sampled_lines[].samples:number",
    );
}

#[test]
fn a_failure() {
    for args in [&["-i", "absent"][..], &["inspect", "absent"], &["bundle", "absent", "profile"]] {
        let failure = json_of(&workload(), args);
        assert_has(&failure["error"], "code:string message:string path:string offset:null");
    }
}

#[test]
fn inspecting_a_recording() {
    let inspection = json_of(&workload(), &["inspect", "perf.data"]);
    assert_has(
        &inspection,
        "path:string processes[].pid:number processes[].command:string
        processes[].looked_for[]:string processes[].sources[]:string",
    );
    assert_has(&inspection["report"], REPORT);
    assert_eq!(inspection["kind"], "recording");
    assert_eq!(inspection["clock"], "monotonic");
}

#[test]
fn inspecting_a_dump() {
    let inspection = json_of(&workload(), &["inspect", "--records", DUMP]);
    assert_has(
        &inspection,
        "path:string bytes:number pid:number machine:string clock:string
        usable.functions:number usable.with_code:number usable.with_lines:number
        usable.with_unwinding:number
        faults[].code:string faults[].is_loss:boolean faults[].count:number faults[].message:string
        faults[].action:string faults[].perf:string faults[].offsets[]:number
        records[].offset:number records[].time:number records[].address:string records[].to:string
        records[].size:number records[].index:number records[].id:number records[].name:string
        records[].header_size:number records[].mapped_size:number
        records[].rows[].address:string records[].rows[].line:number records[].rows[].file:string",
    );
    assert_has(&inspection["counts"], COUNTS);
    assert_eq!(inspection["kind"], "jitdump");
    let records = inspection["records"].as_array().unwrap();
    let kinds: Vec<_> = records.iter().map(|record| &record["kind"]).collect();
    assert_eq!(kinds, ["lines", "load", "unwind", "load", "move", "unknown", "cut"]);
}

#[test]
fn inspecting_a_map_and_an_oprofile_dump() {
    let scratch = Scratch::new();
    scratch.write("perf-1.map", "1000 10 hot\nnonsense\n");
    let inspection = json_of(&scratch, &["inspect", "perf-1.map"]);
    assert_has(&inspection, "pid:null machine:null clock:string faults[].lines[]:number");
    assert_eq!(inspection["kind"], "perf-map");

    scratch.write("1.dump", OprofileDump::new(1).load(1, CODE, "hot", &NOPS).bytes());
    assert_eq!(json_of(&scratch, &["inspect", "1.dump"])["kind"], "oprofile");
}

#[test]
fn a_bundle() {
    let scratch = workload();
    scratch.inject(&[]);
    scratch.elves().iter().for_each(|elf| std::fs::remove_file(elf).unwrap());
    assert_has(
        &json_of(&scratch, &["bundle", "perf.data.jitted", "profile"]),
        "binaries:number unchecked:number debug_files:number
        missing[].path:string missing[].build_id:string missing[].reason:string",
    );
}

#[test]
fn a_bundles_sources_and_warnings() {
    let scratch = workload();
    scratch.inject(&[]);
    let bundle = |input| json_of(&scratch, &["bundle", "--sources", input, "profile"]);
    assert_has(&bundle("perf.data.jitted"), "missing_sources[]:string");
    scratch.write("hot.js", "spin()\n");
    assert_has(&bundle("perf.data.jitted"), "sources[]:string");
    assert_has(
        &bundle("perf.data"),
        "warnings[].code:string warnings[].message:string warnings[].advisory:boolean",
    );
}
