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
