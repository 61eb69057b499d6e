//! How the programs that hold V8 are made to report their code.

use crate::runtime::Program;

pub(super) const PROGRAMS: &[Program] = &[
    Program { binaries: &["node", "libnode"], switch: "run Node with --perf-prof" },
    Program { binaries: &["deno"], switch: "run Deno with --v8-flags=--perf-prof" },
    Program { binaries: &["d8", "chrom"], switch: "give V8 the flag --perf-prof" },
];
