//! What V8's rows mean, in each of its dialects.

use object::{Object, ObjectSymbol};

use super::judge::{self, Seen};
use super::v8::{GARBAGE, spoilt};
use crate::support::*;

/// A function of a made-up program. Its first position is its start.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub name: &'a str,
    pub file: &'a str,
    pub positions: &'a [(i32, u32)],
}

const MAIN: Source = Source {
    name: "main",
    file: "/srv/application/main.js",
    positions: &[(3, 14), (4, 3), (4, 9), (5, 12), (6, 3)],
};
const HASH: Source = Source {
    name: "hash",
    file: "/srv/application/library/hash.js",
    positions: &[(40, 14), (41, 3), (41, 17), (42, 10)],
};
const CLAMP: Source = Source {
    name: "",
    file: "/srv/application/clamp.js",
    positions: &[(2, 20), (3, 5), (4, 10), (4, 21)],
};
const HELPER: Source =
    Source { name: "helper", file: MAIN.file, positions: &[(10, 16), (11, 3), (11, 12)] };

/// A row of optimised code: the function that it is from, and which of its positions.
pub type Step<'a> = (Source<'a>, usize);

const STEPS: [Step; 10] = [
    (MAIN, 0),
    (MAIN, 1),
    (HASH, 2),
    (MAIN, 3),
    (CLAMP, 1),
    (CLAMP, 2),
    (CLAMP, 3),
    (HELPER, 2),
    (MAIN, 4),
    (HASH, 3),
];

/// Whose file a row of optimised code names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Files {
    Outer,
    OuterOverwritten,
    OfRowBefore,
    Own,
}

const SIZE: u64 = 0x100;
const BIAS: u64 = 0x40;
/// How many bytes of optimised code each row has.
const STRIDE: u64 = 8;

pub struct Program {
    pub dump: Dump,
    next: u64,
    /// What a function's name has in place of the file of its rows.
    named_as: fn(&str) -> String,
}

impl Program {
    pub fn with_baseline(functions: &[Source]) -> Self {
        let mut program = Self { dump: Dump::of_v8(PID), next: 0, named_as: str::to_owned };
        for function in functions {
            program.baseline(*function, 2);
        }
        program
    }

    /// Gives the offset of the code, whose rows are `stride` apart.
    pub fn baseline(&mut self, function: Source, stride: u64) -> u64 {
        let rows = function.positions[1..].iter().zip(0..);
        let rows =
            rows.map(|(&(line, column), n)| (n * stride, line, column, function.file.into()));
        self.code("^", function, &rows.collect::<Vec<_>>(), 0)
    }

    /// Gives the offset of each step's code.
    pub fn optimised(&mut self, tier: &str, steps: &[Step], files: Files) -> Vec<u64> {
        let outer = steps[0].0;
        let file = |at: usize| match files {
            Files::Outer => outer.file.into(),
            Files::OuterOverwritten => spoilt(outer.file, GARBAGE[at % GARBAGE.len()]),
            Files::OfRowBefore => steps[at.saturating_sub(1)].0.file.into(),
            Files::Own => steps[at].0.file.into(),
        };
        let row = |(at, (function, position)): (usize, &Step)| {
            let (line, column) = function.positions[*position];
            (STRIDE * (at as u64 + 1), line, column, file(at))
        };
        let rows: Vec<_> = steps.iter().enumerate().map(row).collect();
        // The size is reckoned from the true files.
        let lag = steps[steps.len() - 1].0.file.len() as i32 - outer.file.len() as i32;
        let start =
            self.code(tier, outer, &rows, if files == Files::OfRowBefore { lag } else { 0 });
        rows.iter().map(|row| start + row.0).collect()
    }

    fn code(
        &mut self,
        tier: &str,
        of: Source,
        rows: &[(u64, i32, u32, Vec<u8>)],
        error: i32,
    ) -> u64 {
        let offset = self.next;
        let start = CODE + offset;
        self.next += SIZE;
        if !rows.is_empty() {
            let rows = rows
                .iter()
                .map(|(at, line, column, file)| (start + BIAS + at, *line, *column, file));
            let record = self.dump.offset();
            self.dump.lines_with_columns(at(1), start, &rows.collect::<Vec<_>>());
            self.dump.misstate_size(record, error);
        }
        let (line, column) = of.positions[0];
        let name = format!("JS:{tier}{} {}:{line}:{column}", of.name, (self.named_as)(of.file));
        self.dump.load(at(1), start, name, &[0x90; SIZE as usize]);
        offset
    }

    fn seen(&self, offsets: &[u64]) -> Seen {
        judge::dump(&self.dump, offsets)
    }
}

fn places(steps: &[Step]) -> Vec<String> {
    let place = |(function, at): &Step| format!("{}:{}", function.file, function.positions[*at].0);
    steps.iter().map(place).collect()
}

/// How many samples have a line, and how many only their function's first.
fn counts(seen: &Seen) -> [u64; 2] {
    ["jit_with_line", "jit_with_first_line"]
        .map(|key| seen.injected.json["samples"][key].as_u64().unwrap())
}

#[test]
fn each_row_gets_its_own_file_and_function_in_every_dialect() {
    let dialects = [
        (Files::Outer, &["bytecode-offsets", "inlined-rows"][..]),
        (Files::OuterOverwritten, &["bytecode-offsets", "inlined-rows", "file-overwritten"]),
        (Files::OfRowBefore, &["lines-size", "bytecode-offsets", "inlined-rows", "file-lags"]),
        (Files::Own, &["bytecode-offsets", "inlined-rows"]),
    ];
    for (files, repairs) in dialects {
        let mut program = Program::with_baseline(&[HASH, CLAMP, HELPER, MAIN]);
        let offsets = program.optimised("*'", &STEPS, files);
        let seen = program.seen(&offsets);
        assert_eq!(seen.lines, places(&STEPS), "{files:?}");
        let hash = "hash /srv/application/library/hash.js:40:14";
        let clamp = "<anonymous> /srv/application/clamp.js:2:20";
        let helper = "helper /srv/application/main.js:10:16";
        assert_eq!(seen.inlined, ["", "", hash, "", clamp, clamp, clamp, helper, "", hash]);
        assert_eq!(counts(&seen), [STEPS.len() as u64, 0]);
        seen.repaired(&[&["line-bias"], repairs].concat());
    }
}

#[test]
fn the_lag_is_seen_even_where_the_size_is_true() {
    let steps = &STEPS[..STEPS.len() - 1];
    let mut program = Program::with_baseline(&[HASH, CLAMP, HELPER, MAIN]);
    let offsets = program.optimised("*", steps, Files::OfRowBefore);
    assert_eq!(program.seen(&offsets).lines, places(steps));
}

#[test]
fn baseline_code_gets_the_first_line_of_its_function() {
    let seen = Program::with_baseline(&[HASH]).seen(&[0, 2, 4, 0xff]);
    assert_eq!(seen.lines, places(&[(HASH, 0); 4]));
    assert_eq!(counts(&seen), [0, 4]);
}

#[test]
fn baseline_rows_that_span_their_code_are_believed() {
    let mut program = Program::with_baseline(&[]);
    program.baseline(HASH, 0x70);
    let seen = program.seen(&[0, 0x70, 0xe0]);
    assert_eq!(seen.lines, places(&[(HASH, 1), (HASH, 2), (HASH, 3)]));
    seen.repaired(&["line-bias"]);
}

#[test]
fn code_without_rows_and_prologues_get_the_first_line() {
    let mut program = Program::with_baseline(&[MAIN]);
    let maglev = program.code("+'", HASH, &[], 0);
    let interpreted = program.code("~", CLAMP, &[], 0);
    let prologue = program.optimised("o*", &[(MAIN, 3)], Files::Outer)[0] - 1;
    let seen = program.seen(&[maglev, interpreted, prologue]);
    assert_eq!(seen.lines, places(&[(HASH, 0), (CLAMP, 0), (MAIN, 0)]));
    assert_eq!(counts(&seen), [0, 3]);
}

/// The file of the one function of an ELF whose name starts with `prefix`, if it has no line.
#[track_caller]
pub fn file_without_line(seen: &Seen, prefix: &str) -> String {
    let frames = frames(seen, prefix, 1);
    let (_, place) = frames[0].rsplit_once(" at ").unwrap();
    place.strip_suffix(":0").unwrap_or_else(|| panic!("{place} has a line")).to_owned()
}

/// `FUNCTION at FILE:LINE` for each frame at an offset in that function, the innermost first.
#[track_caller]
pub fn frames(seen: &Seen, prefix: &str, offset: u64) -> Vec<String> {
    for path in seen.scratch.elves() {
        let bytes = std::fs::read(&path).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let Some(symbol) = elf.symbols().find(|it| it.name().unwrap().starts_with(prefix)) else {
            continue;
        };
        let loader = addr2line::Loader::new(&path).unwrap();
        let mut found = loader.find_frames(symbol.address() + offset).unwrap();
        let mut frames = Vec::new();
        while let Some(addr2line::Frame { function, location, .. }) = found.next().unwrap() {
            let name = function.map(|it| it.raw_name().unwrap().into_owned()).unwrap_or_default();
            let (file, line) = location.map_or((None, None), |it| (it.file, it.line));
            let name = name.split(' ').next().unwrap();
            frames.push(format!("{name} at {}:{}", file.unwrap_or("?"), line.unwrap_or(0)));
        }
        return frames;
    }
    panic!("no function starts with {prefix}");
}

#[test]
fn optimised_code_of_a_map_gets_its_file_and_no_line() {
    let names = [format!("JS:*hash {}:40:14", HASH.file), format!("JS:^hash {}:40:14", HASH.file)];
    let map = format!("{CODE:x} 10 {}\n{:x} 10 {}\n", names[0], CODE + 16, names[1]);
    let seen = judge::file(&format!("perf-{PID}.map"), map.as_bytes(), &[1, 17]);
    assert_eq!(seen.lines, ["", &places(&[(HASH, 0)])[0]]);
    assert_eq!(file_without_line(&seen, "JS:*hash"), HASH.file);
    assert_eq!(counts(&seen), [0, 1]);
}

#[test]
fn evaluated_scripts_are_told_apart_by_their_source_urls() {
    let [alpha, beta] = ["/src/alpha.js", "/src/beta.js"].map(|file| Source { file, ..HASH });
    let mut program = Program::with_baseline(&[]);
    program.named_as = |_| String::new();
    let mut offsets = vec![program.baseline(alpha, 2), program.baseline(beta, 2)];
    let steps = [(beta, 0), (beta, 2)];
    offsets.extend(program.optimised("*", &steps, Files::Outer));
    let expected = [&[(alpha, 0), (beta, 0)][..], &steps].concat();
    assert_eq!(program.seen(&offsets).lines, places(&expected));
}

#[test]
fn rows_with_the_urls_of_their_functions_paths_keep_their_inlined_frames() {
    let main = Source { file: "file:///srv/main.ts", ..MAIN };
    let hash = Source { file: "file:///srv/hash.ts", ..HASH };
    let mut program = Program::with_baseline(&[]);
    program.named_as = |url| url.replace("file://", "");
    program.baseline(main, 2);
    program.baseline(hash, 2);
    let steps = [(main, 0), (hash, 1), (hash, 2), (main, 4), (main, 3)];
    let offsets = program.optimised("*", &steps, Files::OfRowBefore);
    assert_eq!(program.seen(&offsets).inlined[1..3], ["hash /srv/hash.ts:40:14"; 2]);
}

#[test]
fn a_row_that_two_functions_explain_equally_is_given_to_neither() {
    let copy = Source { file: "/srv/application/vendor/hash.js", ..HASH };
    let mut program = Program::with_baseline(&[MAIN, HASH, copy]);
    let offsets =
        program.optimised("*", &[(MAIN, 1), (HASH, 1), (HASH, 2), (MAIN, 4)], Files::Outer);
    let seen = program.seen(&offsets);
    assert_eq!(seen.lines, places(&[(MAIN, 1), (MAIN, 0), (MAIN, 0), (MAIN, 4)]));
    assert_eq!(seen.inlined, [""; 4]);
    assert_eq!(counts(&seen), [2, 2]);
}

#[test]
fn so_is_a_position_that_a_function_shares_with_one_that_it_inlines() {
    let sharing = Source { positions: &[(2, 20), (3, 5), (4, 9), (4, 21)], ..CLAMP };
    let mut program = Program::with_baseline(&[MAIN, sharing]);
    let steps = [(MAIN, 1), (sharing, 1), (sharing, 2), (sharing, 3)];
    let offsets = program.optimised("*", &steps, Files::Outer);
    let expected = [(MAIN, 1), (sharing, 1), (MAIN, 0), (sharing, 3)];
    assert_eq!(program.seen(&offsets).lines, places(&expected));
}

#[test]
fn of_two_copies_of_a_package_each_inlines_its_own_functions() {
    let copies = [
        ["/app/node_modules/p/main.js", "/app/node_modules/p/hash.js"],
        [
            "/app/node_modules/q/node_modules/p/main.js",
            "/app/node_modules/q/node_modules/p/hash.js",
        ],
    ];
    let copies =
        copies.map(|[main, hash]| [Source { file: main, ..MAIN }, Source { file: hash, ..HASH }]);
    let mut program = Program::with_baseline(&copies.concat());
    let steps = copies.map(|[main, hash]| [(main, 1), (hash, 1), (hash, 2)]);
    let offsets = steps.map(|steps| program.optimised("*", &steps, Files::Outer));
    assert_eq!(program.seen(&offsets.concat()).lines, places(&steps.concat()));
}

#[test]
fn a_function_that_has_only_some_of_the_rows_loses_to_one_that_has_all() {
    let lookalike = Source { file: "/srv/other.js", positions: &[(39, 1), (41, 3)], ..HASH };
    let steps = [(MAIN, 1), (HASH, 1), (HASH, 2), (HASH, 3)];
    let mut program = Program::with_baseline(&[lookalike, MAIN, HASH]);
    let offsets = program.optimised("*", &steps, Files::Outer);
    assert_eq!(program.seen(&offsets).lines, places(&steps));
}

#[test]
fn a_row_of_an_unknown_function_has_a_line_only_if_it_states_its_file() {
    let steps = [(MAIN, 1), (HASH, 1), (MAIN, 3), (CLAMP, 1), (CLAMP, 3), (MAIN, 4)];
    for files in [Files::Outer, Files::OfRowBefore, Files::Own] {
        let mut program = Program::with_baseline(&[MAIN, CLAMP]);
        let offsets = program.optimised("*", &steps, files);
        let mut expected = steps;
        if files == Files::Outer {
            expected[1] = (MAIN, 0);
        }
        assert_eq!(program.seen(&offsets).lines, places(&expected), "{files:?}");
    }
}

#[test]
fn maglevs_rows_are_believed_only_within_their_own_file() {
    // Offsets into another script, as they come out in this one. One is a position of `HASH`.
    let foreign = Source { positions: &[(0, 0), (5, 2), (41, 3)], ..HASH };
    let steps = [(MAIN, 1), (foreign, 0), (foreign, 1), (foreign, 2), (HELPER, 1), (HELPER, 2)];
    let mut program = Program::with_baseline(&[MAIN, HASH, HELPER]);
    let offsets = program.optimised("+", &steps, Files::Outer);
    let seen = program.seen(&offsets);
    let expected = [(MAIN, 1), (MAIN, 0), (MAIN, 0), (MAIN, 0), (HELPER, 1), (HELPER, 2)];
    assert_eq!(seen.lines, places(&expected));
    seen.repaired(&["line-bias", "bytecode-offsets", "inlined-offsets"]);
}

#[test]
fn a_maglev_that_names_other_files_is_believed() {
    let mut program = Program::with_baseline(&[HASH, CLAMP, HELPER, MAIN]);
    let offsets = program.optimised("+", &STEPS, Files::Own);
    assert_eq!(program.seen(&offsets).lines, places(&STEPS));
}

#[test]
fn functions_without_baseline_code_are_known_by_their_optimised_code() {
    let alone = [(HASH, 0), (HASH, 1), (HASH, 2), (HASH, 3)];
    let inlined = [(MAIN, 0), (MAIN, 1), (HASH, 2), (HASH, 3), (HELPER, 1), (MAIN, 4)];
    let mut program = Program::with_baseline(&[HELPER]);
    let offsets = [&alone[..], &inlined].map(|steps| program.optimised("*", steps, Files::Outer));
    assert_eq!(program.seen(&offsets.concat()).lines, places(&[&alone[..], &inlined].concat()));
}

/// The top level of a script of three lines, and a function whose lines follow those closely.
const TOP: Source = Source { name: "", file: MAIN.file, positions: &[(1, 1), (3, 19), (3, 40)] };
const MIX: Source =
    Source { name: "mix", file: HASH.file, positions: &[(4, 13), (5, 24), (6, 24), (7, 17)] };

fn whole(function: Source) -> Vec<Step> {
    (0..function.positions.len()).map(|at| (function, at)).collect()
}

/// A dump whose only baseline code is the runtime's own, as that of a small program can be.
fn small_program() -> Program {
    let positions = &[(19, 34), (20, 3), (21, 5), (21, 19), (21, 17), (23, 3), (23, 22)];
    Program::with_baseline(&[Source { name: "option", file: "node:options", positions }])
}

#[test]
fn maglevs_code_tells_the_positions_of_a_function_without_baseline_code() {
    for (inner, files) in [(MIX, Files::Outer), (HASH, Files::Outer), (HASH, Files::OfRowBefore)] {
        let steps = [(TOP, 0), (TOP, 1), (inner, 1), (inner, 2), (inner, 3), (TOP, 2), (TOP, 0)];
        let mut program = small_program();
        let alone = program.optimised("+", &whole(inner), files);
        let inlined = program.optimised("*", &steps, files);
        let seen = program.seen(&[alone, inlined].concat());
        assert_eq!(seen.lines, places(&[&whole(inner)[..], &steps].concat()), "{files:?}");
        assert_eq!(seen.inlined.iter().filter(|name| name.starts_with(inner.name)).count(), 3);
    }
}

#[test]
fn but_its_own_rows_may_be_false_until_turbofan_has_them_too() {
    let foreign = Source { positions: &[(5, 26), (6, 18)], ..MIX };
    let mut program = small_program();
    let offsets = program.optimised("+", &[(MIX, 0), (foreign, 0), (foreign, 1)], Files::Outer);
    assert_eq!(program.seen(&offsets).lines, places(&[(MIX, 0); 3]));
}

#[test]
fn a_caller_that_starts_among_the_lines_of_its_callee_does_not_take_them() {
    let caller = Source { positions: &[(6, 10), (6, 31), (8, 3)], ..MAIN };
    let steps = [(caller, 0), (caller, 1), (MIX, 1), (MIX, 2), (MIX, 3), (caller, 2)];
    let mut program = small_program();
    program.optimised("*", &whole(MIX), Files::Outer);
    let offsets = program.optimised("*", &steps, Files::Outer);
    assert_eq!(program.seen(&offsets).lines, places(&steps));
}

#[test]
fn a_distant_row_of_an_unknown_function_is_not_put_in_the_callers_file() {
    let mut program = small_program();
    let offsets = program.optimised("*", &[(TOP, 0), (TOP, 1), (HASH, 1)], Files::Outer);
    assert_eq!(program.seen(&offsets).lines, places(&[(TOP, 0), (TOP, 1), (TOP, 0)]));
}

#[test]
fn one_chance_match_takes_no_row_from_a_function_without_baseline_code() {
    let fib = Source { positions: &[(17, 13), (18, 9), (19, 16), (19, 34)], ..MAIN };
    let mut program = small_program();
    let offsets = program.optimised("*", &whole(fib), Files::Outer);
    assert_eq!(program.seen(&offsets).lines, places(&whole(fib)));
}

#[test]
fn a_hot_neighbour_that_explains_nothing_more_is_no_rival() {
    let tiny = Source { name: "tiny", file: "/srv/tiny.js", positions: &[(40, 9), (41, 3)] };
    let steps = [(MAIN, 1), (HASH, 2), (HASH, 3), (MAIN, 4), (HASH, 1)];
    let mut program = Program::with_baseline(&[tiny, MAIN, HASH]);
    program.optimised("*", &whole(tiny), Files::Outer);
    let offsets = program.optimised("*", &steps, Files::Outer);
    assert_eq!(program.seen(&offsets).lines, places(&steps));
}

#[test]
fn without_any_baseline_code_only_a_function_that_shows_no_inlining_keeps_its_rows() {
    let alone = [(HASH, 0), (HASH, 1), (HASH, 3)];
    let mut program = Program::with_baseline(&[]);
    let leaf = program.optimised("*", &alone, Files::Outer);
    let caller = program.optimised("*", &[(HELPER, 1), (CLAMP, 1)], Files::Outer);
    let expected = [&alone[..], &[(HELPER, 0); 2]].concat();
    assert_eq!(program.seen(&[leaf, caller].concat()).lines, places(&expected));
}

#[test]
fn a_relative_script_with_a_space_is_told_from_the_name() {
    let spaced = Source { name: "get size", file: "my script.js", ..HASH };
    let lines = Program::with_baseline(&[spaced]).seen(&[0]).lines;
    assert_eq!(lines[0].trim_start_matches("./"), "my script.js:40");
}
