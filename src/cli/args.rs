//! The one definition of the command line. Help, the man page and completions all come from it.

mod record;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand, ValueHint};

pub use self::record::Record;
use crate::command::bundle;

const EXAMPLES: &str = "\
Examples:
  Profile a program, and read the profile:
    jitinject record -o profile -- node app.js
    perf report -i profile/perf.data

  Name the JIT code in a recording of your own:
    perf record -k mono -g node --perf-prof app.js
    jitinject
    perf report -i perf.data.jitted

  Write a few ELF files in all, and tell a harness whether names are missing:
    jitinject -i run.data -o run.jitted --pack --strict --json report.json

  Inject in a pipe:
    perf record -k mono -o - node --perf-prof app.js | jitinject --jit | perf report -i -

  Find out why a profile shows addresses instead of names:
    jitinject inspect perf.data

Exit status:
  0 success, 1 failure, 2 bad usage, 3 a fault under --strict (the output is written)";

const INSPECT_EXAMPLES: &str = "\
Examples:
  Fail a runtime's CI if its dump has a fault:
    jitinject inspect --strict jit-1234.dump

  See where a recording's dumps are looked for, and what a run would name:
    jitinject inspect perf.data";

const BUNDLE_EXAMPLES: &str = "\
Examples:
  Gather a profile here, and read it on any machine that gets the folder:
    jitinject bundle perf.data.jitted profile
    perf report -i profile/perf.data --symfs profile

  Keep two runs of a CI job, small and with their sources, and compare them:
    jitinject bundle --jit-only --sources --name old.data old/perf.data both
    jitinject bundle --jit-only --sources --name new.data new/perf.data both
    perf diff --symfs both --sort symbol both/old.data both/new.data";

const CAPTURE_EXAMPLES: &str = "\
Examples:
  Annotate the traces of a LuaJIT that was built with LUAJIT_USE_PERFTOOLS:
    perf record -k mono jitinject capture -- luajit hot.lua
    jitinject
    perf annotate -i perf.data.jitted

Exit status:
  That of COMMAND; 126 if it cannot be run, 127 if it is not found";

const JVM_AGENT_EXAMPLES: &str = "\
Examples:
  Start a JVM with the agent, which writes its dump to the folder after the = sign:
    jitinject jvm-agent agent.so
    perf record -k mono -g java -agentpath:$PWD/agent.so=dumps -XX:+PreserveFramePointer App

  Load it into a JVM that is running:
    jcmd PID JVMTI.agent_load $PWD/agent.so";

/// Give perf the names, source lines and instructions of JIT-compiled code
///
/// Reads a perf recording with the jitdumps, perf maps or OProfile agent dumps of its processes.
/// Writes ELF files for the JIT functions, and a copy of the recording that maps them, which
/// stock perf can report and annotate. It can take the place of `perf inject --jit`.
#[derive(Parser)]
#[command(name = "jitinject", version, after_help = EXAMPLES, max_term_width = 100)]
#[command(args_conflicts_with_subcommands = true, args_override_self = true)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub inject: Inject,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a command under perf, with its runtimes' JIT support on, and inject
    #[command(after_help = record::EXAMPLES, args_override_self = true)]
    Record(Box<Record>),
    /// Draw a flame graph of a recording, or of its change since another
    #[command(after_help = super::flamegraph::EXAMPLES)]
    Flamegraph(super::flamegraph::Arguments),
    /// Check a dump, a map or a recording, and write nothing
    #[command(after_help = INSPECT_EXAMPLES, override_usage = "jitinject inspect [OPTIONS] <FILE>")]
    Inspect(Inspect),
    /// Gather an injected recording and its binaries for another machine
    #[command(after_help = BUNDLE_EXAMPLES)]
    Bundle(Bundle),
    /// Make a jitdump, with code, for a runtime that writes only a perf map
    #[command(after_help = CAPTURE_EXAMPLES)]
    Capture(Capture),
    /// Write the JVM agent to a file, for those who run perf themselves
    #[command(after_help = JVM_AGENT_EXAMPLES)]
    JvmAgent {
        /// The shared library to write
        file: PathBuf,
    },
    /// Print the man page
    Man,
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Inject {
    /// The recording to read; - is standard input [default: perf.data]
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// The recording to write; - is standard output [default: INPUT.jitted, or - if INPUT is -]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub injection: Injection,
    /// As in `perf inject --jit`: without -i or -o, use the standard stream unless it is a terminal
    #[arg(short, long)]
    pub jit: bool,
}

// The flags that the plain command and `record` share.
#[derive(Args)]
pub struct Injection {
    #[command(flatten)]
    pub search: Search,
    /// Write the ELF files here instead of beside each dump
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub elf_dir: Option<PathBuf>,
    /// Write only the functions that the recording's samples can show
    #[arg(long)]
    pub only_sampled: bool,
    /// Write a few ELF files per process instead of one per function
    #[arg(long)]
    pub pack: bool,
    /// Give each source function one row, under a name that `perf diff` finds in the next run
    #[arg(long)]
    pub by_function: bool,
    /// Show JavaScript by the files, lines and names that its source maps give
    #[arg(long)]
    pub source_maps: bool,
    /// Also enter the ELF files in this build-id cache
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub buildid_dir: Option<PathBuf>,
    /// Also enter them in perf's own cache (buildid.dir or ~/.debug), or in $PERF_BUILDID_DIR if set
    #[arg(long, conflicts_with = "buildid_dir")]
    pub buildid_cache: bool,
    /// Write the report, or the error, as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Exit with 3 if a source was missing, damaged or guessed at, or there was no JIT code
    #[arg(long)]
    pub strict: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the summary, each source with its repairs, and the time of each phase
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Args)]
pub struct Search {
    /// Look for dumps and maps here first; can be repeated
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub jit_dir: Vec<PathBuf>,
    /// Use dumps and maps in world-writable folders, whoever owns them
    #[arg(short, long)]
    pub force: bool,
}

#[derive(Args)]
pub struct Inspect {
    /// A jitdump, a perf map, an OProfile agent dump or a recording
    #[arg(required_unless_present = "json")]
    pub file: Option<PathBuf>,
    /// List every record of a dump or map
    #[arg(long)]
    pub records: bool,
    /// Give JSON instead of text, on standard output or in OUT
    #[arg(long, value_name = "OUT")]
    pub json: Option<Option<PathBuf>>,
    /// Exit with 3 if there is a fault
    #[arg(long)]
    pub strict: bool,
    #[command(flatten)]
    pub search: Search,
}

#[derive(Args)]
pub struct Bundle {
    /// The recording that jitinject wrote
    pub injected: PathBuf,
    /// The folder to fill; the recording becomes DIR/NAME
    #[arg(value_hint = ValueHint::DirPath)]
    pub dir: PathBuf,
    /// The recording's name in the folder; runs with different names can share it
    #[arg(long, default_value = bundle::RECORDING)]
    pub name: OsString,
    /// Leave out native binaries and the kernel's symbols
    #[arg(long)]
    pub jit_only: bool,
    /// Also take the source files of the sampled JIT functions
    #[arg(long)]
    pub sources: bool,
    /// Look here for source files that have relative names; implies --sources, and can be repeated
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub source_dir: Vec<PathBuf>,
    /// Look for deleted or changed binaries in this build-id cache, before perf's own
    #[arg(long, value_name = "CACHE", value_hint = ValueHint::DirPath)]
    pub buildid_dir: Option<PathBuf>,
    /// Write the counts and what is missing, or the error, as JSON; - is standard output
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Exit with 3 if a binary is missing
    #[arg(long)]
    pub strict: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the summary even if standard error is not a terminal
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Args)]
pub struct Capture {
    /// Follow this running process, until it exits or capture is interrupted
    #[arg(short, long, conflicts_with = "command", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pub pid: Option<u32>,
    /// Write the dumps here
    #[arg(long, value_name = "DIR", default_value = ".", value_hint = ValueHint::DirPath)]
    pub jit_dir: PathBuf,
    /// Print nothing but errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the summary even if standard error is not a terminal
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
    /// The program to run, and its arguments
    #[arg(required_unless_present = "pid", trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}
