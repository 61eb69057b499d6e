//! `--source-maps`, on a bundle that is written out by hand.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::judge::{self, Seen};
use super::v8_rows::{Files, Program, Source, file_without_line};
use crate::support::*;

/// Each piece of the bundle's only line, with its source, line, column and name, counting from 0.
const PIECES: [(&str, [i64; 3], Option<&str>); 16] = [
    ("function ", [0, 3, 0], None),
    ("a", [0, 3, 9], Some("square")),
    ("(", [0, 3, 15], None),
    ("n){", [0, 3, 16], Some("side")),
    ("return ", [0, 4, 2], None),
    ("n*", [0, 4, 9], Some("side")),
    ("n}", [0, 5, 4], Some("side")),
    ("var ", [1, 9, 0], None),
    ("b=", [1, 9, 4], Some("total")),
    ("n=>", [1, 9, 12], Some("count")),
    ("a(", [1, 10, 2], Some("square")),
    ("n)+", [1, 10, 9], Some("count")),
    ("offset;", [1, 11, 2], None),
    ("run(", [1, 20, 0], None),
    ("n=>", [1, 20, 4], Some("item")),
    ("b(n))", [1, 21, 2], Some("total")),
];

fn script() -> String {
    PIECES.map(|piece| piece.0).concat()
}

/// V8's position for the start of a piece.
fn position(piece: usize) -> (i32, u32) {
    (1, 1 + PIECES[..piece].iter().map(|piece| piece.0.len() as u32).sum::<u32>())
}

const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

fn vlq(number: i64) -> String {
    let mut rest = number.unsigned_abs() as usize * 2 + usize::from(number < 0);
    let mut digits = String::new();
    while rest >= 32 {
        digits.push(BASE64[32 + rest % 32].into());
        rest /= 32;
    }
    digits + &char::from(BASE64[rest]).to_string()
}

pub fn base64(bytes: &[u8]) -> String {
    let digits = |chunk: &[u8]| {
        let bits = (0..3).fold(0, |bits, at| bits << 8 | usize::from(*chunk.get(at).unwrap_or(&0)));
        let count = chunk.len() + 1;
        (0..4)
            .map(move |at| if at < count { BASE64[bits >> (18 - 6 * at) & 63].into() } else { '=' })
    };
    bytes.chunks(3).flat_map(digits).collect()
}

/// The map of the bundle, as it would be with `indent` more characters at its start.
fn map(indent: i64) -> String {
    let mut names = Vec::new();
    let mut last = [0; 5];
    let mut segment =
        |(piece, (_, [source, line, column], name)): (usize, (_, [i64; 3], Option<&str>))| {
            let generated = i64::from(position(piece).1) - 1 + indent;
            let fields = [generated, source, line, column, names.len() as i64];
            names.extend(name.map(str::to_owned));
            let mut delta =
                |at: usize| vlq(fields[at] - std::mem::replace(&mut last[at], fields[at]));
            (0..4 + usize::from(name.is_some())).map(&mut delta).collect::<String>()
        };
    let segments: Vec<_> = PIECES.into_iter().enumerate().map(&mut segment).collect();
    let sources = ["../src/shapes.ts", "../src/main.ts"];
    json!({"version": 3, "sources": sources, "names": names, "mappings": segments.join(",")})
        .to_string()
}

fn linked(url: &str) -> String {
    format!("{}\n//# sourceMappingURL={url}\n", script())
}

/// Runs `dist/NAME` for each name: `a` and the anonymous function as baseline code, and `b` with
/// `a` inlined. The dump has a URL for the script, as it has for a module.
fn dump_of(scratch: &Scratch, names: &[&str]) -> (Dump, Vec<u64>) {
    indented_dump_of(scratch, names, 0)
}

fn indented_dump_of(scratch: &Scratch, names: &[&str], indent: u32) -> (Dump, Vec<u64>) {
    let position = |piece| (1, position(piece).1 + indent);
    let mut program = Program::with_baseline(&[]);
    let mut offsets = Vec::new();
    for name in names {
        let file = &format!("file://{}", scratch.path("dist").join(name).display());
        let a = Source { name: "a", file, positions: &[2, 4, 5, 6].map(position) };
        let b = Source { name: "b", file, positions: &[9, 10, 11, 12].map(position) };
        let anonymous = Source { name: "", file, positions: &[14, 15, 15, 15, 15].map(position) };
        program.baseline(b, 2);
        offsets.extend([a, anonymous].map(|function| program.baseline(function, 2)));
        offsets.extend(program.optimised("*", &[(b, 1), (a, 2), (a, 3), (b, 3)], Files::Own));
    }
    (program.dump, offsets)
}

fn run(files: &[(&str, &str)], scripts: &[&str], flags: &[&str]) -> Seen {
    let scratch = Scratch::new();
    for (name, text) in files {
        scratch.write(name, text);
    }
    run_in(scratch, scripts, flags)
}

fn run_in(scratch: Scratch, scripts: &[&str], flags: &[&str]) -> Seen {
    let (dump, offsets) = dump_of(&scratch, scripts);
    judge::dump_in(scratch, &[&["--source-maps"], flags].concat(), &dump, &offsets)
}

fn relative(seen: &Seen, texts: &[String]) -> Vec<String> {
    let folder = format!("{}/", seen.scratch.dir().display());
    texts.iter().map(|text| text.replace("file://", "").replace(&folder, "")).collect()
}

const ORIGINAL_LINES: [&str; 6] = [
    "src/shapes.ts:4",
    "src/main.ts:21",
    "src/main.ts:11",
    "src/shapes.ts:5",
    "src/shapes.ts:6",
    "src/main.ts:12",
];

#[track_caller]
fn assert_translated(seen: &Seen) {
    assert_eq!(relative(seen, &seen.lines), ORIGINAL_LINES, "{}", seen.injected.stderr);
    assert_eq!(relative(seen, &seen.names)[0], "JS:^square src/shapes.ts:4:16");
    assert_eq!(seen.injected.stderr, "");
}

/// The first script must be left as it is, and the second one translated.
#[track_caller]
fn assert_costs_one_script(files: &[(&str, &str)], cause: &str) {
    let sound = [("dist/b.js", &*linked("b.js.map")), ("dist/b.js.map", &map(0))];
    let seen = run(&[files, &sound].concat(), &["a.js", "b.js"], &[]);
    assert_eq!(relative(&seen, &seen.lines), [["dist/a.js:1"; 6], ORIGINAL_LINES].concat());
    assert_eq!(relative(&seen, &seen.names)[0], "JS:^a dist/a.js:1:11");
    assert_eq!(seen.injected.warnings(), ["source-map-lost"]);
    seen.warned("source-map-lost", &["dist/a.js", cause]);
}

#[test]
fn lines_names_and_inlined_frames_are_the_originals() {
    let files = [("dist/a.js", &*linked("maps%20here.json")), ("dist/maps here.json", &map(0))];
    let seen = run(&files, &["a.js"], &[]);
    assert_translated(&seen);
    // The segments at the starts of these two have the names of their parameters.
    assert_eq!(
        relative(&seen, &seen.names[1..3]),
        ["JS:^ src/main.ts:21:5", "JS:*total src/main.ts:10:13"]
    );
    let square = "square src/shapes.ts:4:16";
    assert_eq!(relative(&seen, &seen.inlined), ["", "", "", square, square, ""]);
}

#[test]
fn so_are_the_names_by_function() {
    let seen =
        run(&[("dist/a.js", &script()), ("dist/a.js.map", &map(0))], &["a.js"], &["--by-function"]);
    assert_eq!(relative(&seen, &seen.lines), ORIGINAL_LINES);
    assert!(
        seen.names[0].contains("square") && seen.names[0].contains("shapes.ts"),
        "{:?}",
        seen.names
    );
    assert_eq!(seen.names[3], seen.names[0]);
}

#[test]
fn maps_are_left_alone_unless_asked_for() {
    let scratch = Scratch::new();
    scratch.write("dist/a.js", linked("a.js.map"));
    scratch.write("dist/a.js.map", map(0));
    let (dump, offsets) = dump_of(&scratch, &["a.js"]);
    let seen = judge::dump_in(scratch, &[], &dump, &offsets);
    assert_eq!(relative(&seen, &seen.lines), ["dist/a.js:1"; 6]);
}

#[test]
fn a_map_is_found_in_the_script_or_beside_it() {
    let inline =
        format!("data:application/json;charset=utf-8;base64,{}", base64(map(0).as_bytes()));
    assert_translated(&run(&[("dist/a.js", &linked(&inline))], &["a.js"], &[]));
    for script in [script(), linked("https://example.invalid/a.js.map")] {
        assert_translated(&run(
            &[("dist/a.js", &script), ("dist/a.js.map", &map(0))],
            &["a.js"],
            &[],
        ));
    }
}

#[test]
fn a_map_is_found_in_a_jit_dir_with_or_without_its_script() {
    let linked = linked("a.js.map");
    let rebuilt = format!("'use strict';{linked}");
    let scripts: [&[(&str, &str)]; 5] = [
        &[],
        &[("dist/a.js", &linked)],
        &[("dist/a.js", &script())],
        &[("kept/deep/a.js", &linked)],
        &[("dist/a.js", &rebuilt), ("dist/a.js.map", &map(13))],
    ];
    for files in scripts {
        let map = map(0);
        let files = [files, &[("kept/deep/a.js.map", &map)]].concat();
        assert_translated(&run(&files, &["a.js"], &["--jit-dir", "kept"]));
    }
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let files = [("dist/a.js", &*saved(&linked("m"))), ("dist/m", &saved(&(map(0) + "\n")))];
    assert_translated(&run(&files, &["a.js"], &[]));
}

#[test]
fn nor_does_a_byte_order_mark_that_v8_counted_as_a_column() {
    let scratch = Scratch::new();
    scratch.write("dist/a.js", format!("\u{feff}{}", script()));
    scratch.write("dist/a.js.map", map(0));
    let (dump, offsets) = indented_dump_of(&scratch, &["a.js"], 1);
    assert_translated(&judge::dump_in(scratch, &["--source-maps"], &dump, &offsets));
}

#[test]
fn a_map_is_read_however_it_is_wrapped() {
    let section = |offset, map: &str| format!(r#"{{"offset": {offset}, "map": {map}}}"#);
    let sections = [
        section(json!({"line": 0, "column": 0}), r#"{"version": 3, "mappings": ""}"#),
        section(json!({"line": 0, "column": 0}), &map(0)),
    ];
    let rooted = |root| map(0).replace("../src/", "").replacen('{', root, 1);
    for map in [
        format!(")]}}'\n{}", map(0)),
        format!("\u{feff})]}}'\r\n{}", map(0)),
        format!(r#"{{"version": 3, "sections": [{}]}}"#, sections.join(",")),
        rooted(r#"{"sourceRoot": "../src","#),
        rooted(r#"{"sourceRoot": "../src/","#),
        map(0).replace("../src/", "webpack://app/./src/"),
        map(0).replace("../src/", "webpack://@acme/shop/./src/"),
        map(0).replace("../src/", "webpack:///./%73rc/"),
        map(0).replace("../src/", "../%73rc/"),
        map(0).replace("../src/", r"..\\src\\"),
    ] {
        println!("{map}");
        let sources = [("src/shapes.ts", ""), ("src/main.ts", "")];
        let built = [("dist/a.js", &*script()), ("dist/a.js.map", &map)];
        assert_translated(&run(&[sources, built].concat(), &["a.js"], &[]));
    }
}

#[test]
fn a_missing_or_damaged_map_costs_only_its_own_script() {
    let script = ("dist/a.js", &*linked("a.js.map"));
    assert_costs_one_script(&[script], "was not found");
    assert_costs_one_script(&[], "is gone");
    assert_costs_one_script(&[script, ("dist/a.js.map", &map(0)[..90])], "not valid JSON");
    assert_costs_one_script(&[script, ("dist/a.js.map", &"[".repeat(100_000))], "wrong type");
    assert_costs_one_script(&[script, ("dist/a.js.map/file", "")], "is a folder");
    let overflowing = json!({"sources": ["a"], "mappings": "////////////P"}).to_string();
    assert_costs_one_script(&[script, ("dist/a.js.map", &overflowing)], "damaged mappings");
    assert_costs_one_script(&[("dist/a.js", &linked("data:application/json;base64,!"))], "damaged");
}

#[test]
fn a_map_of_another_build_is_not_used() {
    let script = linked("a.js.map");
    assert_costs_one_script(&[("dist/a.js", &script), ("dist/a.js.map", &map(5))], "another build");
    assert_costs_one_script(&[("dist/a.js.map", &map(5))], "another build");
}

#[test]
fn a_file_that_the_dump_does_not_fit_gets_no_lines() {
    let edited = format!("'use strict';{}", script());
    let rebuilt = format!("{edited}\n//# sourceMappingURL=a.js.map");
    for flags in [&[][..], &["--source-maps"]] {
        for (text, code) in [(&edited, "lines-lost"), (&rebuilt, "source-map-lost")] {
            let scratch = Scratch::new();
            scratch.write("dist/a.js", text);
            if *text == rebuilt {
                scratch.write("dist/a.js.map", map(13));
            }
            let (dump, offsets) = dump_of(&scratch, &["a.js"]);
            let seen = judge::dump_in(scratch, flags, &dump, &offsets);
            assert_eq!(seen.lines, [""; 6]);
            assert!(file_without_line(&seen, "JS:*b").ends_with("dist/a.js"));
            seen.warned(code, &["dist/a.js", "that ran", "6 samples"]);
        }
    }
}

#[test]
fn a_build_that_is_newer_than_the_run_is_not_used_even_if_it_fits() {
    for newer in ["dist/a.js", "dist/a.js.map"] {
        let scratch = Scratch::new();
        scratch.write("dist/a.js", linked("a.js.map"));
        scratch.write("dist/a.js.map", map(0));
        let later = SystemTime::now() + Duration::from_secs(3600);
        fs::File::open(scratch.path(newer)).unwrap().set_modified(later).unwrap();
        let seen = run_in(scratch, &["a.js"], &[]);
        assert_eq!(relative(&seen, &seen.lines), ["dist/a.js:1"; 6]);
        seen.warned("source-map-lost", &[newer, "was written after"]);
    }
}

#[test]
fn a_packages_source_is_never_the_applications_file() {
    let map = map(0).replace("../src/", "webpack://lib/./src/");
    let application = [("package.json", r#"{"name": "app"}"#), ("src/shapes.ts", "")];
    for (name, source) in [
        ("node_modules/lib/a.js", "dist/node_modules/lib/src/shapes.ts:4"),
        ("vendor/a.js", "lib/src/shapes.ts:4"),
    ] {
        let built = [(&*format!("dist/{name}"), &*script()), (&format!("dist/{name}.map"), &map)];
        let seen = run(&[application, built].concat(), &[name], &[]);
        assert_eq!(relative(&seen, &seen.lines)[0].trim_start_matches("./"), source);
    }
}

#[test]
fn a_map_without_names_gives_those_of_its_sources_text() {
    let text = "\n\n\nfunction square(side: number) {\n  return side *\n    side;\n}\n";
    let mut map: serde_json::Value = serde_json::from_str(&map(0)).unwrap();
    map["names"] = json!(vec![""; PIECES.len()]);
    map["sourcesContent"] = json!([text, null]);
    assert_translated(&run(
        &[("dist/a.js", &script()), ("dist/a.js.map", &map.to_string())],
        &["a.js"],
        &[],
    ));
}

#[test]
fn a_class_with_a_field_does_not_get_a_good_map_refused() {
    // The initialiser is at the class, its brace or its field, by the version of V8.
    for initialiser in [(1, 1), (1, 9), (2, 3)] {
        let scratch = Scratch::new();
        let file =
            scratch.write("a.js", "class A {\n  x = 1;\n  spin() {}\n}\n").display().to_string();
        scratch.write(
            "a.js.map",
            json!({"sources": ["a.ts"], "mappings": "AAKA;AACA;AACA"}).to_string(),
        );
        let mut program = Program::with_baseline(&[]);
        program.baseline(Source { name: "A", file: &file, positions: &[initialiser] }, 2);
        let spin = program.baseline(Source { name: "spin", file: &file, positions: &[(3, 7)] }, 2);
        let seen = judge::dump_in(scratch, &["--source-maps"], &program.dump, &[spin]);
        assert_eq!(relative(&seen, &seen.lines), ["a.ts:8"]);
    }
}

#[test]
fn only_scripts_with_a_share_of_the_samples_get_a_warning_and_the_largest_first() {
    let scratch = Scratch::new();
    for name in ["a.js", "b.js", "c.js"] {
        scratch.write(format!("dist/{name}"), linked("unshipped.map"));
    }
    let (dump, offsets) = dump_of(&scratch, &["a.js", "b.js", "c.js"]);
    let samples = [vec![offsets[0]; 1], vec![offsets[6]; 10], vec![offsets[12]; 100]].concat();
    let seen = judge::dump_in(scratch, &["--source-maps"], &dump, &samples);
    assert_eq!(seen.injected.warnings(), ["source-map-lost"; 2]);
    seen.warned("source-map-lost", &["c.js", "100 samples"]);
    assert!(!seen.injected.stderr.contains("a.js"));
}

#[test]
fn an_oversized_map_is_not_read() {
    let scratch = Scratch::new();
    scratch.write("dist/a.js", linked("a.js.map"));
    fs::File::create(scratch.path("dist/a.js.map")).unwrap().set_len(1 << 40).unwrap();
    run_in(scratch, &["a.js"], &[]).warned("source-map-lost", &["a.js.map", "over the limit"]);
}

#[test]
fn scripts_without_maps_are_no_loss_unless_all_are() {
    let files = [("dist/a.js", &*script()), ("dist/b.js", &script()), ("dist/b.js.map", &map(0))];
    assert_eq!(run(&files, &["a.js", "b.js"], &[]).injected.stderr, "");
    run(&files, &["a.js"], &[]).warned("source-map-lost", &["no JavaScript that ran"]);
}

#[test]
fn names_and_paths_from_a_map_stay_text() {
    let map = map(0).replace("square", "sq\\u001b\\n\\u0000").replace("shapes", "a:\\n\\u0000");
    let seen = run(&[("dist/a.js", &script()), ("dist/a.js.map", &map)], &["a.js"], &[]);
    assert_eq!(relative(&seen, &seen.names)[0], "JS:^sq\\x1b\\n\\x00 src/a:\\n\\x00.ts:4:16");
    assert_eq!(relative(&seen, &seen.lines)[0], "src/a_\\n\\x00.ts:4");
}

#[test]
fn no_output_replaces_a_script_or_its_map() {
    let seen = run(&[("dist/a.js", &script()), ("dist/a.js.map", &map(0))], &["a.js"], &[]);
    for input in ["dist/a.js", "dist/a.js.map"] {
        let before = seen.scratch.read(input);
        seen.scratch.run(&["--source-maps", "-o", input]).exits(1);
        assert_eq!(seen.scratch.read(input), before);
    }
}

#[test]
fn a_strangers_map_in_a_world_writable_folder_needs_force() {
    let scratch = Scratch::new();
    scratch.write("dist/a.js", script());
    if chown(scratch.write("dist/a.js.map", map(0)), Some(54321), None).is_err() {
        skip("files cannot be given to another user here");
    }
    fs::set_permissions(scratch.path("dist"), fs::Permissions::from_mode(0o1777)).unwrap();
    let seen = run_in(scratch, &["a.js"], &[]);
    seen.warned("source-untrusted", &["a.js.map", "54321"]);
    assert_translated(&run_in(seen.scratch, &["a.js"], &["--force", "--pack"]));
}
