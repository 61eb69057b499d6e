//! Inline trees, written here from the manual's description.

use super::judge::{self, Seen};
use crate::support::*;

const OUTER: &str = "La/Outer;run()V";
const MIDDLE: &str = "La/Outer$$Lambda;apply(I)I";
const INNER: &str = "Lb/Inner;mix(I)I";

#[derive(Clone)]
struct Tree {
    version: u32,
    flags: u32,
    methods: Vec<(String, &'static str)>,
    /// The parent frame, the method and the line of the call.
    calls: Vec<[u32; 3]>,
    /// The offset, the frame and the line.
    rows: Vec<[u32; 3]>,
}

/// `run` calls `mix` from line 5 through a lambda's class, which has no file.
fn tree() -> Tree {
    let methods = [(OUTER, "a/Outer.java"), (MIDDLE, ""), (INNER, "b/Inner.java")];
    Tree {
        version: 1,
        flags: 0,
        methods: methods.map(|(name, file)| (name.to_owned(), file)).into(),
        calls: vec![[0, 1, 5], [1, 2, 0]],
        rows: vec![[0, 0, 4], [0x10, 2, 22], [0x20, 0, 6], [0x30, 0, 0]],
    }
}

/// The plain rows give all the code line 99, which shows when the tree was not used.
fn dump_of(tree: &Tree, endian: Endian) -> Dump {
    let mut dump = Dump { endian, ..Dump::new(PID) };
    let mut bytes = dump.body();
    bytes.u32(tree.flags).u32(tree.methods.len() as u32);
    bytes.u32(tree.calls.len() as u32).u32(tree.rows.len() as u32);
    for (name, file) in &tree.methods {
        bytes.u32(0).u32(1).u32(0).u32(0).text(name).text(file);
    }
    for number in tree.calls.iter().chain(&tree.rows).flatten() {
        bytes.u32(*number);
    }
    let size = bytes.size() as u32;
    let mut body = dump.body();
    body.u64s(&[CODE, 1, CODE]).u32(99).u32(0).text("A.java");
    body.raw(bytes.done()).u32(size).u32(tree.version).raw("JINL");
    dump.raw(2, at(1), &body.done()).load(at(1), CODE, OUTER, &NOPS);
    dump
}

fn look(tree: &Tree, endian: Endian) -> Seen {
    let mut seen = judge::dump(&dump_of(tree, endian), &[0xf, 0x10, 0x20, 0x30]);
    seen.lines.iter_mut().for_each(|line| *line = line.trim_start_matches("./").to_owned());
    seen
}

#[test]
fn each_byte_gets_its_innermost_method_and_line() {
    let seen = look(&tree(), Endian::Little);
    assert_eq!(seen.lines, ["a/Outer.java:4", "b/Inner.java:22", "a/Outer.java:6", ""]);
    assert_eq!(seen.inlined, ["", INNER, "", ""]);
    seen.repaired(&[]);
}

#[test]
fn inspect_lists_the_calls_in_either_byte_order() {
    for endian in [Endian::Little, Endian::Big] {
        let scratch = Scratch::new();
        scratch.write("a.dump", dump_of(&tree(), endian).bytes());
        let args = ["inspect", "--strict", "--records", "a.dump", "--json"];
        let json = scratch.run(&args).success().json();
        assert_eq!(json["usable"]["with_inline_tree"], 1);
        let calls = serde_json::json!([
            {"name": MIDDLE, "parent": 0, "line": 5, "addresses": []},
            {"name": INNER, "parent": 1, "line": 0, "addresses": ["0x70000010"]},
        ]);
        assert_eq!(json["records"][0]["calls"], calls);
    }
}

#[test]
fn code_with_positions_only_at_safepoints_gets_just_its_name() {
    let seen = look(&Tree { flags: 1, ..tree() }, Endian::Little);
    assert_eq!(seen.names, [OUTER; 4]);
    assert_eq!(seen.lines, [""; 4]);
    assert_eq!(seen.inlined, [""; 4]);
    seen.warned("lines-lost", &["1 method compiled without DebugNonSafepoints"]);
}

#[test]
fn a_tree_that_cannot_be_used_leaves_the_plain_rows() {
    let mut long_names = Tree { calls: vec![[0, 1, 5]; 5000], ..tree() };
    long_names.methods[1].0 = "x".repeat(5000);
    let deep = (0..257).map(|parent| [parent, 2, 5]).collect();
    for (tree, warning, cause) in [
        (Tree { version: 2, ..tree() }, "lines-lost", "unknown version"),
        (Tree { calls: vec![[0, 1, 5], [2, 2, 0]], ..tree() }, "lines-lost", "false size"),
        (Tree { calls: vec![[0, 1, 5], [1, 3, 0]], ..tree() }, "lines-lost", "false size"),
        (Tree { rows: vec![[0, 3, 4]], ..tree() }, "lines-lost", "false size"),
        (Tree { rows: vec![[8, 0, 4], [8, 0, 5]], ..tree() }, "lines-lost", "false size"),
        (Tree { methods: Vec::new(), calls: Vec::new(), ..tree() }, "lines-lost", "false size"),
        (Tree { calls: deep, ..tree() }, "over-limit", "over the limits"),
        (long_names, "over-limit", "over the limits"),
    ] {
        let seen = look(&tree, Endian::Little);
        assert_eq!(seen.lines, ["A.java:99"; 4]);
        assert_eq!(seen.inlined, [""; 4]);
        seen.warned(warning, &["offset 40", "1 inline tree", cause]);
    }
}
