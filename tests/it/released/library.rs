//! The public Rust items. Most of this is checked by compiling it.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::{Path, PathBuf};

use jitinject::{
    Counts, Error, ErrorKind, Options, Repair, Report, SampledFunction, SampledLine, Samples,
    SourceReport, Unnamed, Warning, inject,
};
use serde::Serialize;

use super::*;

const _TRAITS: fn() = || {
    fn shareable<T: Debug + Send + Sync + Unpin + 'static>() {}
    fn unwind_safe<T: UnwindSafe + RefUnwindSafe>() {}
    fn cloneable<T: Clone>() {}
    fn result<T: Clone + Serialize>() {}
    fn tally<T: Debug + Clone + Default + Serialize>() {}
    fn error<T: std::error::Error>() {}
    fn kind<T: Copy + Eq>() {}

    shareable::<(Options, Report, Error, ErrorKind)>();
    unwind_safe::<(Report, Error, ErrorKind)>();
    cloneable::<Options>();
    result::<(Report, SourceReport, Repair, Warning)>();
    tally::<(Samples, Unnamed, Counts)>();
    result::<(SampledFunction, SampledLine)>();
    error::<Error>();
    kind::<ErrorKind>();
};

const _INJECT: fn(&Options) -> Result<Report, Error> = inject;

#[test]
fn options_and_reports_keep_their_fields() {
    let scratch = workload();
    let mut options = Options::new("perf.data");
    let paths: [&Option<PathBuf>; 3] = [&options.output, &options.elf_dir, &options.buildid_dir];
    assert_eq!(paths, [&None; 3]);
    assert_eq!([options.only_sampled, options.pack, options.force], [false; 3]);
    options.input = scratch.path("perf.data");
    options.jit_dirs = vec![scratch.path("")];

    let report = inject(&options).unwrap();
    assert!(scratch.path("perf.data.jitted").is_file());
    assert!(!report.is_complete());
    assert_eq!(report.functions, 2_u64);
    assert_eq!(report.elf_files, scratch.elves().len() as u64);

    let Samples { total, jit_named, jit_with_line, jit_unnamed, unnamed, .. } = report.samples;
    assert_eq!([total, jit_named, jit_with_line, jit_unnamed], [1_u64, 1, 1, 0]);
    let Unnamed { no_source, source_damaged, never_reported, ambiguous, .. } = unnamed;
    assert_eq!([no_source, source_damaged, never_reported, ambiguous], [0_u64; 4]);

    let mut sources: Vec<SourceReport> = report.sources;
    let SourceReport { path, kind, pid, counts, repairs, .. } = sources.remove(0);
    let source: (PathBuf, &'static str, u32) = (path, kind, pid);
    assert_eq!(source, (scratch.path(DUMP), "jitdump", PID));
    let Counts { functions, moves, unloads, line_tables, unwind_tables, .. } = counts;
    assert_eq!([functions, moves, unloads, line_tables, unwind_tables], [2_u64, 1, 0, 1, 1]);

    let mut repairs: Vec<Repair> = repairs;
    let Repair { code, count, message, .. } = repairs.remove(0);
    let repair: (&'static str, u64, String) = (code, count, message);
    assert!(matches!(repair, ("unknown-record", 1, message) if !message.is_empty()));

    let mut warnings: Vec<Warning> = report.warnings;
    let Warning { code, message, .. } = warnings.remove(0);
    let warning: (&'static str, String) = (code, message);
    assert!(matches!(warning, ("dump-truncated", message) if message.contains(DUMP)));
}

#[test]
fn reports_keep_their_functions_and_advisory_marks() {
    let scratch = workload();
    let mut options = Options::new(scratch.path("perf.data"));
    assert_eq!([options.by_function, options.source_maps], [false; 2]);
    options.jit_dirs = vec![scratch.path("")];

    let report = inject(&options).unwrap();
    assert_eq!(report.samples.jit_with_first_line, 0_u64);
    assert!(!report.warnings[0].advisory);
    let mut functions: Vec<SampledFunction> = report.sampled_functions;
    let SampledFunction { name, file, samples, samples_on_stack, .. } = functions.remove(0);
    let function: (String, Option<String>, u64, Option<u64>) =
        (name, file, samples, samples_on_stack);
    assert_eq!(function, ("hot".into(), Some("hot.js".into()), 1, Some(1)));
}

#[test]
fn reports_keep_their_lines_and_nearest_samples() {
    let scratch = workload();
    let report = inject(&Options::new(scratch.path("perf.data"))).unwrap();
    assert_eq!(report.sampled_functions[0].samples_nearest, 1_u64);
    let mut lines: Vec<SampledLine> = report.sampled_lines;
    let SampledLine { function, file, line, samples, .. } = lines.remove(0);
    let line: (String, String, u32, u64) = (function, file, line, samples);
    assert!(matches!(line, (function, file, 1.., 1) if function == "hot" && file == "hot.js"));
}

#[test]
fn errors_keep_their_kinds_and_accessors() {
    let absent = Scratch::new().path("absent");
    let error = inject(&Options::new(&absent)).unwrap_err();
    let details: (ErrorKind, &Path, Option<u64>) = (error.kind(), error.path(), error.offset());
    assert_eq!(details, (ErrorKind::Read, absent.as_path(), None));

    for (kind, code) in [
        (ErrorKind::Read, "read"),
        (ErrorKind::WrongFormat, "wrong-format"),
        (ErrorKind::Damaged, "damaged"),
        (ErrorKind::OverLimit, "over-limit"),
        (ErrorKind::InputChanged, "input-changed"),
        (ErrorKind::Refused, "refused"),
        (ErrorKind::Write, "write"),
    ] {
        let given: &'static str = kind.code();
        assert_eq!(given, code);
    }
}
