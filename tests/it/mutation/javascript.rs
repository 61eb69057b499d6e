//! A bundle with its source map, in which V8 inlined one function into another.

use crate::support::*;

const SCRIPT: &str = "function a(n){return n*n}function b(n){return a(n)+1}\n\
    //# sourceMappingURL=app.js.map\n";
const MAP: &str = r#"{"version":3,"sources":["math.ts","main.ts"],"names":["square","total"],
    "mappings":"AAAA,SAASA,CAAM,IACb,OAAO,ICDT,SAASC,CAAK,IACZ,OAAOD,KAAU"}"#;
const RECORDED_PATH: &str = "/a/folder/that/is/gone/app.js";

/// The files with their names, in the order in which `src/fuzzing.rs` takes them.
pub fn files() -> [(String, Vec<u8>); 4] {
    let mut dump = Dump::of_v8(PID);
    let codes: [(&str, u32, &[u32]); 3] =
        [("^a", 11, &[15, 22]), ("^b", 36, &[40, 47, 52]), ("*b", 36, &[36, 40, 15, 22, 52])];
    for (number, (name, own_column, columns)) in (0..).zip(codes) {
        let start = CODE + 0x100 * number;
        let row =
            |(step, &column): (u64, &u32)| (start + 0x40 + 4 * step, 1, column, RECORDED_PATH);
        dump.lines_with_columns(at(1), start, &Vec::from_iter((0..).zip(columns).map(row)));
        dump.load(at(1), start, format!("JS:{name} {RECORDED_PATH}:1:{own_column}"), &NOPS);
    }
    let mut recording = Recording::new();
    recording.jit_process(PID).sample(PID, at(2), CODE + 0x20d);
    [
        ("perf.data".into(), Scratch::with(&recording, &[]).read("perf.data")),
        (dump.file_name(), dump.bytes()),
        ("app.js".into(), SCRIPT.into()),
        ("app.js.map".into(), MAP.into()),
    ]
}

/// The same with V8's log of that run, whose text has the map in it.
pub fn files_with_log() -> [(String, Vec<u8>); 5] {
    let inline = format!("data:application/json,{}", MAP.replace(char::is_whitespace, ""));
    let text = SCRIPT.replace("app.js.map", &inline).replace('\n', r"\n").replace(',', r"\x2C");
    let mut log = format!("v8-version,11,3,244,8,0\nscript-source,7,{RECORDED_PATH},{text}\n");
    let codes = [
        ("a", 11, "0xa0,^", "10,25,,,"),
        ("b", 36, "0xb0,^", "35,53,,,\nsfi-move,0xa0,0xa8"),
        ("b", 36, "0xb0,*", "35,53,C0O35C4O39C8O14I0C12O21I0C16O51,F0O46,S0xa8"),
    ];
    for (number, (name, column, function, info)) in (0..).zip(codes) {
        let (start, size) = (CODE + 0x100 * number, NOPS.len());
        let label = format!("{name} {RECORDED_PATH}:1:{column}");
        log += &format!("code-creation,JS,13,1,{start:#x},{size},{label},{function}\n");
        log += &format!("code-source-info,{start:#x},7,{info}\n");
    }
    let [recording, dump, script, map] = files();
    [recording, dump, script, map, (format!("isolate-0x1-{PID}-v8.log"), log.into())]
}

#[test]
fn cuts_and_changes_of_a_log_cost_no_name() {
    let [recording, dump, .., (name, log)] = files_with_log();
    let with = |log| inject(&[recording.clone(), dump.clone(), (name.clone(), log)]);
    let whole = with(log.clone());
    assert!(
        whole.warnings.is_empty() && whole.sampled_functions[0].name.contains("total "),
        "{whole:?}"
    );
    for at in (0..log.len()).step_by(7) {
        assert_eq!(with(log[..at].to_vec()).samples.jit_named, 1, "cut at {at}");
        let changed = [&log[..at], &[b"9,\\-"[at % 4]], &log[at + 1..]].concat();
        assert_eq!(with(changed).samples.jit_named, 1, "changed at {at}");
    }
}

pub fn inject(files: &[(String, Vec<u8>)]) -> jitinject::Report {
    let scratch = Scratch::new();
    for (name, bytes) in files {
        scratch.write(name, bytes);
    }
    let mut options = jitinject::Options::new(scratch.path("perf.data"));
    options.jit_dirs = vec![scratch.dir().to_owned()];
    options.source_maps = true;
    jitinject::inject(&options).unwrap()
}
