//! V8's log beside a dump: inlined calls, and the text that each script ran with.

use serde_json::json;

use super::judge::{self, Seen};
use super::source_maps::base64;
use super::v8_rows::{file_without_line, frames};
use crate::support::*;

const MAIN: &str = "\
// \u{1f600} takes two units, \\ and all.
function run(x) {
  x = step(x);
  return x + 1;
}
";
const LIBRARY: &str = "\
function step(x) {
  return mix(x) | 0;
}
function mix(x) {
  return x * 31;
}
";

const SIZE: usize = 64;
/// Where the optimised code has `call rax`.
const CALL: usize = 30;

fn log_name() -> String {
    format!("isolate-0x1000-{PID}-v8.log")
}

fn escaped(text: &str) -> String {
    let escape = |unit: u16| match unit {
        0x0a => r"\n".to_owned(),
        0x5c => r"\\".to_owned(),
        0x2c => r"\x2C".to_owned(),
        0x20..0x7f => char::from(unit as u8).to_string(),
        0..0x100 => format!(r"\x{unit:02x}"),
        _ => format!(r"\u{unit:04x}"),
    };
    text.encode_utf16().map(escape).collect()
}

/// The offset of `piece` in `text`.
fn offset(text: &str, piece: &str) -> usize {
    text[..text.find(piece).unwrap()].encode_utf16().count()
}

/// The dump and the log of a run in which `run` inlines `step`, and that inlines `mix`.
struct Logged {
    dump: Dump,
    log: String,
}

impl Logged {
    /// Takes the name and the text of the two scripts.
    fn new(main: (&str, &str), library: (&str, &str)) -> Self {
        let mut run = Self { dump: Dump::of_v8(PID), log: "v8-version,11,3,244,8,0\n".into() };
        for (id, (name, text)) in [main, library].into_iter().enumerate() {
            let name = if name.is_empty() { "<unknown>" } else { name };
            run.log += &format!("script-source,{id},{},{}\n", escaped(name), escaped(text));
        }
        run.code(1, library, "step", ("~", 0x500, 0xa0), ",,");
        run.code(1, library, "mix", ("~", 0x600, 0xb0), ",,");
        run.log += "sfi-move,0xb0,0xb8\n";
        let [call, sum] = ["step(x);", "+ 1"].map(|piece| offset(main.1, piece));
        let [inner_call, or, product] = ["mix(x) |", "| 0", "* 31"].map(|it| offset(library.1, it));
        let rows = format!("C8O{sum}C16O{or}I0C24O{product}I1C{}O{sum}", CALL + 2);
        let info = format!("{rows},F0O{call}F1O{inner_call}I0,S0xa0S0xb8");
        let label = run.code(0, main, "run", ("*", CODE, 0xc0), &info);
        let mut code = [0x90; SIZE];
        code[CALL..CALL + 2].copy_from_slice(&[0xff, 0xd0]);
        run.dump.load(at(1), CODE, format!("JS:*{label}"), &code);
        run
    }

    /// Logs code of the function `name`, with its tier, its address and the function's.
    fn code(
        &mut self,
        id: u32,
        (script, text): (&str, &str),
        name: &str,
        (tier, address, function): (&str, u64, u64),
        info: &str,
    ) -> String {
        let head = format!("function {name}");
        let start = text.find(&head).unwrap() + head.len();
        let line = text[..start].lines().count();
        let column = text[..start].lines().last().unwrap().len() + 1;
        let first = text[..start].encode_utf16().count();
        let last = first + offset(&text[start..], "}") + 1;
        let label = format!("{name} {script}:{line}:{column}");
        self.log +=
            &format!("code-creation,JS,13,1,{address:#x},{SIZE},{label},{function:#x},{tier}\n");
        self.log += &format!("code-source-info,{address:#x},{id},{first},{last},{info}\n");
        label
    }

    fn plain() -> Self {
        Self::new(("/no/main.js", MAIN), ("/no/library.js", LIBRARY))
    }

    /// Samples `run` itself, `step` and `mix`.
    fn seen_in(&self, scratch: Scratch, flags: &[&str]) -> Seen {
        scratch.write(log_name(), &self.log);
        judge::dump_in(scratch, flags, &self.dump, &[8, 16, 24])
    }

    fn seen(&self) -> Seen {
        self.seen_in(Scratch::new(), &[])
    }
}

const CHAIN: [&str; 3] =
    ["mix at /no/library.js:5", "step at /no/library.js:2", "JS:*run at /no/main.js:3"];

#[test]
fn every_inlined_function_has_its_frame_and_every_call_its_line() {
    let mut run = Logged::plain();
    for log in [run.log.clone(), run.log.replace('\n', "\r\n"), run.log.clone() + "\0\0\0"] {
        run.log = log;
        let seen = run.seen();
        assert_eq!(seen.lines, ["/no/main.js:4", "/no/library.js:2", "/no/library.js:5"]);
        assert_eq!(frames(&seen, "JS:*run", 24), CHAIN);
        assert_eq!(seen.injected.stderr, "");
    }
}

#[test]
fn a_return_address_has_the_frames_of_its_call() {
    let seen = Logged::plain().seen();
    assert_eq!(frames(&seen, "JS:*run", CALL as u64 + 2), CHAIN);
    assert_eq!(frames(&seen, "JS:*run", CALL as u64 + 3), ["JS:*run at /no/main.js:4"]);
    // No call precedes this row.
    assert_eq!(frames(&seen, "JS:*run", 16), CHAIN[1..]);
}

#[test]
fn code_of_a_function_that_the_log_does_not_know_counts_for_its_call() {
    for unknown in ["", "sfi-move,0xb0,0xb8\nsfi-move,0xf0,0xb8\n", "sfi-move,0xb0,0xb9\n"] {
        let mut run = Logged::plain();
        run.log = run.log.replace("sfi-move,0xb0,0xb8\n", unknown);
        assert_eq!(frames(&run.seen(), "JS:*run", 24), CHAIN[1..]);
    }
}

#[test]
fn a_cut_or_damaged_entry_leaves_the_code_to_the_dump() {
    let whole = Logged::plain().log;
    let damaged = [
        whole[..whole.len() - 3].to_owned(),
        whole.replace("I0,S", "I1,S"),
        whole.replace("I1C", "I9C"),
        whole.replace(r"\u", r"\z"),
    ];
    for log in damaged {
        let seen = Logged { log, ..Logged::plain() }.seen();
        assert_eq!(seen.lines, ["/no/main.js:2"; 3]);
    }
}

#[test]
fn a_log_of_another_run_or_kind_is_named_and_not_used() {
    let moved = Logged::plain().log.replace(&format!("{CODE:#x}"), "0x7000");
    for (log, cause) in [(moved, "another run"), ("hello\n".into(), "not a log")] {
        let seen = Logged { log, ..Logged::plain() }.seen();
        assert_eq!(seen.lines, ["/no/main.js:2"; 3]);
        seen.warned("log-unused", &[&log_name(), cause]);
    }
}

#[test]
fn a_huge_log_is_refused_unread() {
    let scratch = Scratch::new();
    let run = Logged::plain();
    let log =
        std::fs::File::options().write(true).open(scratch.write(log_name(), &run.log)).unwrap();
    log.set_len(1 << 36).unwrap();
    judge::dump_in(scratch, &[], &run.dump, &[8]).warned("log-unused", &["over the limit"]);
}

/// The library's file has two lines of types before [`LIBRARY`], and `ran` makes the text that runs.
fn with_library(ran: impl Fn(&str) -> String) -> (Seen, String) {
    let scratch = Scratch::new();
    let saved = format!("type A = 1;\ntype B = 2;\n{LIBRARY}");
    let path = scratch.write("library.ts", &saved).display().to_string();
    (Logged::new(("/no/main.js", MAIN), (&path, &ran(&saved))).seen_in(scratch, &[]), path)
}

/// A comment that puts each line of [`LIBRARY`] two further down in `source`.
fn map_comment(source: &str) -> String {
    let map = json!({"sources": [source], "mappings": format!("AAEA{}", ";AACA".repeat(5))});
    format!(
        "//# sourceMappingURL=data:application/json;base64,{}\n",
        base64(map.to_string().as_bytes())
    )
}

#[test]
fn a_text_that_keeps_or_maps_its_files_lines_has_the_true_ones_with_no_flag() {
    let loaders: [fn(&str) -> String; 4] = [
        |saved| saved.replace("type A = 1;", "           ") + "//# sourceURL=file:///library.ts",
        |saved| format!("(function (exports) {{\n\n{saved}\n}})"),
        |_| LIBRARY.to_owned() + &map_comment("library.ts"),
        |_| format!("async () => {{{{{LIBRARY}{}}}}}", map_comment("library.ts")),
    ];
    for loader in loaders {
        let (seen, path) = with_library(loader);
        let expected = [format!("mix at {path}:7"), format!("step at {path}:4"), CHAIN[2].into()];
        assert_eq!(frames(&seen, "JS:*run", 24), expected);
        assert!(seen.inlined[2].starts_with(&format!("mix {path}:6:")), "{:?}", seen.inlined);
        assert_eq!(seen.injected.stderr, "");
    }
}

#[test]
fn any_other_text_gets_its_file_and_no_line() {
    let (seen, path) = with_library(|_| LIBRARY.into());
    assert_eq!(seen.lines, ["/no/main.js:4", "", ""]);
    assert_eq!(frames(&seen, "JS:*run", 24)[1], format!("step at {path}:0"));
    seen.warned("lines-lost", &[&path, "not the text that ran"]);
}

#[test]
fn the_map_of_a_rebuilt_script_is_not_applied_to_the_old_text() {
    let scratch = Scratch::new();
    let old = format!("{MAIN}//# sourceMappingURL=main.js.map\n");
    let path = scratch.write("main.js", old.replace("x = step", "x = 2 * step"));
    scratch.write(
        "main.js.map",
        json!({"sources": ["new.ts"], "mappings": "AAAA;AACA;AACA;AACA"}).to_string(),
    );
    let path = path.to_str().unwrap();
    let seen =
        Logged::new((path, &old), ("/no/library.js", LIBRARY)).seen_in(scratch, &["--source-maps"]);
    assert_eq!(file_without_line(&seen, "JS:*run"), path);
    seen.warned("source-map-lost", &[path, "not the script that ran"]);
}

#[test]
fn evaluated_scripts_have_their_own_urls_and_maps() {
    let main = format!("{MAIN}//# sourceURL=/no/evaluated.js");
    let library = LIBRARY.to_owned() + &map_comment("/no/library.ts");
    let seen = Logged::new(("", &main), ("", &library)).seen();
    assert_eq!(seen.lines, ["/no/evaluated.js:4", "/no/library.ts:4", "/no/library.ts:7"]);
}

#[test]
fn types_that_node_strips_need_no_map() {
    let scratch = Scratch::new();
    let path = scratch.write("main.ts", MAIN.replace("run(x)", "run(x: X)")).display().to_string();
    let library = scratch.write("library.js", LIBRARY).display().to_string();
    let run = Logged::new((&path, &MAIN.replace("run(x)", "run(x   )")), (&library, LIBRARY));
    let seen = run.seen_in(scratch, &["--source-maps", "--strict"]);
    assert_eq!(seen.lines[0], format!("{path}:4"));
}
