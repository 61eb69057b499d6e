//! `jitinject flamegraph`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};

use super::console::{self, Console, shell_word};
use super::json::check_destination;
use crate::command::flamegraph::{Graph, Request, recording_in};
use crate::os::PathKind;
use crate::util::counted;
use crate::write::recording::write_small_file;

const FLAG: &str = "-o";
const DEFAULT_OUTPUT: &str = "flamegraph.svg";

pub const EXAMPLES: &str = "\
Examples:
  Draw a profile:
    jitinject record -o before --by-function -- node app.js
    jitinject flamegraph -o before.svg before/perf.data

  Draw what has changed since then, without the runtime's own frames:
    jitinject flamegraph --base before/perf.data --jit-only -o change.svg after/perf.data";

#[derive(Args)]
pub struct Arguments {
    /// The recording that jitinject wrote, or the folder that holds it as perf.data
    pub recording: PathBuf,
    /// Colour each frame by its change since this recording
    #[arg(long, value_name = "RECORDING")]
    pub base: Option<PathBuf>,
    /// Leave out native and kernel frames
    #[arg(long)]
    pub jit_only: bool,
    /// Write a line for each stack, for other tools, instead of an SVG
    #[arg(long)]
    pub folded: bool,
    /// The file to write [default: standard output, but flamegraph.svg for an SVG on a terminal]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The event to draw [default: the one with the most samples]
    #[arg(long, value_name = "NAME")]
    pub event: Option<String>,
    /// The perf that gives the names
    #[arg(long, value_name = "PROGRAM", default_value = "perf", value_hint = ValueHint::CommandName)]
    pub perf: PathBuf,
    /// Have perf look for binaries below this folder, which `bundle` filled
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub symfs: Option<PathBuf>,
    /// Print nothing but errors
    #[arg(short, long)]
    pub quiet: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let console = Console::new(arguments.quiet, 0);
    let request = Request {
        recording: recording_in(arguments.recording),
        base: arguments.base.map(recording_in),
        perf: arguments.perf,
        symfs: arguments.symfs,
        event: arguments.event,
        is_jit_only: arguments.jit_only,
    };
    let needs_file = !arguments.folded && io::stdout().is_terminal();
    let output = arguments.output.or(needs_file.then(|| DEFAULT_OUTPUT.into()));
    let output = output.filter(|path| PathKind::of(path) != PathKind::Standard);
    if let Some(output) = &output {
        for input in [&request.recording].into_iter().chain(&request.base) {
            check_destination(output, input, None, FLAG)?;
        }
    }

    let graph = Graph::read(&request)?;
    graph.warnings.iter().for_each(|warning| console.warning(warning));
    if !arguments.quiet {
        graph.notes.iter().for_each(|note| console::line(format_args!("jitinject: note: {note}")));
    }
    let write = if arguments.folded { Graph::write_folded } else { Graph::write_svg };
    match &output {
        None => console::print(|out| write(&graph, out))?,
        Some(path) => {
            save(&graph, write, path)?;
            let samples = counted(graph.samples(), "sample");
            console.summary(|| vec![format!("Wrote {samples} to {}.", shell_word(path))]);
        }
    }
    Ok(0)
}

fn save(
    graph: &Graph,
    write: fn(&Graph, &mut dyn Write) -> io::Result<()>,
    path: &Path,
) -> anyhow::Result<()> {
    let mut bytes = Vec::new();
    write(graph, &mut bytes)?;
    Ok(write_small_file(path, &bytes, graph.access, FLAG)?)
}
