//! Every kind of fault that a dump or map can have, and what is said about it.

use crate::api::Code;

const FLUSH: &str = "let the process exit normally, so that it writes out its last records";
const RUNTIME: &str = "tell the runtime's authors what `jitinject inspect` says of this file";
const LIMIT: &str = "no runtime is known to go so far, so check the file with `jitinject inspect`";

#[derive(Clone, Copy)]
pub enum Cost {
    /// Nothing that a profile could show is lost.
    None,
    /// The warning's code, and the next step.
    Loss(Code, &'static str),
}

pub struct About {
    pub code: &'static str,
    /// What is counted. Empty for a fault that a file can have only once.
    pub unit: &'static str,
    pub problem: &'static str,
    pub action: &'static str,
    pub perf_inject: &'static str,
    pub cost: Cost,
}

macro_rules! faults {
    ($($name:ident $code:literal: $unit:literal $problem:literal, $action:literal, $perf_inject:literal, $cost:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault {
            $($name,)*
        }

        impl Fault {
            #[cfg(test)]
            const ALL: &[Self] = &[$(Self::$name),*];

            pub fn about(self) -> About {
                match self {
                    $(Self::$name => About {
                        code: $code,
                        unit: $unit,
                        problem: $problem,
                        action: $action,
                        perf_inject: $perf_inject,
                        cost: $cost,
                    },)*
                }
            }
        }
    };
}

// Each has its code, unit and problem; what is done about it; what perf inject does; the cost.
faults! {
    Empty "empty": "" "the dump is empty",
        "it names no code",
        "takes nothing from it", Cost::Loss(Code::DUMP_EMPTY, FLUSH);
    Cut "cut-short": "" "the dump ends in {bytes} of an unfinished record",
        "every record before that is used",
        "stops there and says nothing", Cost::Loss(Code::DUMP_TRUNCATED, FLUSH);
    Damage "damaged": "damaged place" "of {bytes} in all",
        "every whole record before and after is used",
        "loses the records that follow, and says nothing",
        Cost::Loss(Code::DUMP_DAMAGED, "check that no two threads or forked processes write to the dump at once");
    Repeat "written-again": "place" "with {bytes} in all that a forked process wrote again",
        "read once",
        "loses the records that follow, and says nothing", Cost::None;
    BadLine "bad-line": "line" "not of the form START SIZE NAME",
        "skipped",
        "", Cost::Loss(Code::MAP_BAD_LINES, RUNTIME);
    HeaderVersion "header-version": "" "the header states an unknown version",
        "read as version 1",
        "refuses the dump", Cost::None;
    HeaderSize "header-size": "" "the header states a false size",
        "records are read from offset 40",
        "refuses the dump or misreads its records", Cost::None;
    HeaderFlags "header-flags": "" "the header has unknown flags",
        "all flags are ignored",
        "refuses the dump", Cost::None;
    HeaderMachine "header-machine": "" "the header states x86-64, which the recorded machine cannot run",
        "the recording's machine is used",
        "uses the machine that perf was built for", Cost::None;
    UnknownRecord "unknown-record": "record" "of an unknown kind",
        "skipped",
        "skips each with a warning", Cost::None;
    ZeroSize "zero-size": "function" "of size 0",
        "skipped",
        "writes an ELF file without code", Cost::None;
    Wraps "range-wraps": "function" "reaching past the highest address",
        "skipped",
        "maps the range as given", Cost::Loss(Code::OVER_LIMIT, RUNTIME);
    CodeOverLimit "code-over-limit": "function" "over the limit on code size",
        "skipped",
        "has no such limit", Cost::Loss(Code::OVER_LIMIT, LIMIT);
    NameOverLimit "name-over-limit": "function" "over the limit on name length",
        "skipped",
        "has no such limit", Cost::Loss(Code::OVER_LIMIT, LIMIT);
    FunctionsOverLimit "functions-over-limit": "function" "over the limit on their number",
        "skipped",
        "has no such limit", Cost::Loss(Code::OVER_LIMIT, "record a shorter run");
    NoCode "no-code": "load" "without code bytes",
        "named, but with nothing to annotate",
        "takes other bytes for the code, or drops the load", Cost::None;
    ZeroCode "zero-code": "load" "whose code bytes are all zero",
        "kept as they are, so annotate has no true instructions to show",
        "shows the zeros as the code", Cost::None;
    PaddedLoad "padded-load": "load" "with padding after the code",
        "the code is read from just after the name",
        "shows shifted code", Cost::None;
    RepeatedIndex "repeated-index": "load" "with the code index of an earlier one",
        "each keeps its own name and code",
        "writes the later function over the earlier one's ELF file", Cost::None;
    MoveWithoutLoad "move-without-load": "move" "of code that was never loaded",
        "skipped",
        "maps whichever ELF file has that index", Cost::Loss(Code::DUMP_DAMAGED, RUNTIME);
    UnloadWithoutLoad "unload-without-load": "unload" "of code that is not loaded",
        "ignored",
        "", Cost::None;
    EmptyName "empty-name": "function" "without a name",
        "called <unnamed>",
        "writes a symbol that perf ignores", Cost::None;
    ModifiedUtf8 "modified-utf8": "record" "with a name in Java's modified UTF-8",
        "turned into UTF-8",
        "keeps the bytes, which are not valid UTF-8", Cost::None;
    ControlCharacter "control-character": "record" "with control characters in a name",
        "escaped",
        "keeps them, which breaks perf's output", Cost::None;
    Bias "line-bias": "line table" "with every address 0x40 too high",
        "lowered by 0x40",
        "shows the line of the code 64 bytes earlier, or none", Cost::None;
    TableSize "lines-size": "line table" "with a false size",
        "read by the count of rows",
        "loses the records that follow, and says nothing", Cost::None;
    RowsEndRanges "rows-end-ranges": "line table" "with rows that mark the end of their code",
        "each row is given to the code before it",
        "gives code the line of the code before it", Cost::None;
    BytecodeOffsets "bytecode-offsets": "line table" "with offsets into bytecode for addresses",
        "that code gets the first line of its function",
        "shows lines that may never have run", Cost::None;
    InlinedRows "inlined-rows": "line table" "with rows of inlined functions that it does not name",
        "each row gets the function and file that have its line and column",
        "credits the caller, and may show the line in the caller's file", Cost::None;
    FalsePositions "inlined-offsets": "line table" "with inlined rows, which are false if they are from another file",
        "those get the first line of the compiled function",
        "shows unrelated lines of the caller's file", Cost::None;
    LaggingFile "file-lags": "line table" "in which each row has the file of the row before",
        "each file is moved to its own row",
        "shows the wrong file after each change of file", Cost::None;
    LinesOutOfPlace "lines-out-of-place": "line table" "not just before the matching load",
        "paired by address",
        "gives each table to the next load, or drops it", Cost::None;
    LinesWithoutLoad "lines-without-load": "line table" "without a matching load",
        "ignored",
        "gives each table to the next load, if there is one", Cost::None;
    RowsOverLimit "rows-over-limit": "line table" "over the limit on rows",
        "skipped",
        "has no such limit", Cost::Loss(Code::OVER_LIMIT, LIMIT);
    RowsMissing "rows-missing": "line table" "with fewer rows than stated",
        "the rows that are there are used",
        "reads past the record, or stops at its end", Cost::Loss(Code::LINES_LOST, RUNTIME);
    RowsUnsorted "rows-unsorted": "line table" "with rows out of order",
        "sorted",
        "writes them in that order, which spoils lookups", Cost::None;
    RowOutside "row-outside": "line table" "with rows outside the function",
        "clipped to the function",
        "keeps the rows, and one before the start spoils the table", Cost::None;
    RowWithoutPosition "row-without-place": "line table" "with rows that have no file or a line of 0 or less",
        "that code gets no line",
        "writes the rows as they are", Cost::None;
    OverwrittenFile "file-overwritten": "line table" "with file names whose first 16 bytes are garbage",
        "restored from the function names",
        "shows garbage, and misreads the rows after a NUL", Cost::None;
    FileAssumed "file-assumed": "line table" "with overwritten file names that match several scripts",
        "the function's own script is assumed, which inlined code may not be from",
        "shows garbage for the file", Cost::None;
    FolderLost "folder-overwritten": "line table" "with overwritten file names that match no single script",
        "the end of the path is kept",
        "shows garbage, and misreads the rows after a NUL", Cost::None;
    FileLost "file-lost": "line table" "with file names that are overwritten beyond repair",
        "that code gets no line",
        "shows garbage, and misreads the rows after a NUL",
        Cost::Loss(Code::LINES_LOST, "put the scripts in a folder whose path is at least 16 bytes long");
    Latin1File "file-latin1": "line table" "with file names in Latin-1",
        "turned into UTF-8",
        "keeps the bytes, so perf does not find the source", Cost::None;
    FileUrl "file-url": "line table" "with file:// URLs for file names",
        "turned into paths",
        "keeps the URL, which perf cuts at its colon", Cost::None;
    ColonInFile "file-colon": "line table" "with a colon in a file name",
        "replaced by an underscore",
        "keeps the name, which perf cuts at the colon", Cost::None;
    FileNameOverLimit "file-over-limit": "line table" "over the limit on file name length",
        "that code gets no line",
        "has no such limit", Cost::Loss(Code::OVER_LIMIT, LIMIT);
    ShiftedLines "lines-shifted": "line table" "from OProfile's JVM agent, which gives each address the next line of its method",
        "that code gets no line",
        "", Cost::Loss(Code::LINES_LOST, "use the agent that `jitinject jvm-agent FILE` writes, or `jitinject record`");
    SafepointsOnly "safepoints-only": "method" "compiled without DebugNonSafepoints, whose lines and inlined methods would be false",
        "that code gets only its name",
        "shows no line",
        Cost::Loss(Code::LINES_LOST, "start the JVM with the agent, or with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints");
    TreeVersion "tree-version": "inline tree" "of an unknown version",
        "that code gets its lines, but no inlined frames",
        "skips every tree", Cost::Loss(Code::LINES_LOST, "use the jitinject that the agent came from, or a later one");
    TreeUnreadable "tree-unreadable": "inline tree" "with a false size, index or order",
        "that code gets its lines, but no inlined frames",
        "skips every tree", Cost::Loss(Code::LINES_LOST, RUNTIME);
    TreeOverLimit "tree-over-limit": "inline tree" "over the limits on depth, rows or names",
        "that code gets its lines, but no inlined frames",
        "skips every tree", Cost::Loss(Code::OVER_LIMIT, LIMIT);
    FramesUnreadable "unwind-unreadable": "unwinding record" "without a readable .eh_frame",
        "stacks can end in that code",
        "copies the bytes unread",
        Cost::Loss(Code::UNWIND_LOST, "record with --call-graph fp, if the runtime keeps frame pointers");
    FramesHeaderFirst "unwind-header-first": "unwinding record" "with .eh_frame_hdr before .eh_frame",
        "read in that order and paired by address",
        "splits the record at the wrong place, so stacks end there", Cost::None;
    FrameMisplaced "unwind-misplaced": "unwinding record" "with one entry, which misses the function",
        "moved to its start",
        "copies the entry, so stacks end there", Cost::None;
    FramesWithoutLoad "unwind-without-load": "unwinding record" "with entries that match no load",
        "those entries are ignored",
        "gives the whole record to the next load, if there is one", Cost::None;
}

impl Fault {
    /// perf inject ignores maps, but perf report reads them.
    pub fn in_perf_report(self) -> &'static str {
        match self {
            Self::BadLine => "skips the line, or makes a symbol of what it can read",
            Self::ControlCharacter => "ends the name at a newline, and prints the others raw",
            Self::EmptyName => "skips the line",
            _ => "takes the entry as it is",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_lists_just_these_faults_with_their_warnings() {
        let manual = include_str!("../../../docs/inspect.md");
        let section = manual.split("\n## ").find(|section| section.starts_with("Faults")).unwrap();
        let mut listed = Vec::new();
        for row in section.lines().filter(|row| row.starts_with("| `")) {
            let cells: Vec<_> = row.split('|').collect();
            let warning = cells[3].trim_matches([' ', '`']);
            listed.extend(cells[1].split(',').map(|code| (code.trim_matches([' ', '`']), warning)));
        }
        let describe = |fault: &Fault| match fault.about() {
            About { code, cost: Cost::Loss(warning, _), .. } => (code, warning.name),
            About { code, .. } => (code, ""),
        };
        let mut known: Vec<_> = Fault::ALL.iter().map(describe).collect();
        listed.sort_unstable();
        known.sort_unstable();
        assert_eq!(listed, known);
    }
}
