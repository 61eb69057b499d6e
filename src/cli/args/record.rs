//! The flags of `jitinject record`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, ValueHint};

use super::Injection;
use crate::command::record;

pub const EXAMPLES: &str = "\
Examples:
  Profile a test suite, with every runtime that it starts:
    jitinject record -o profile -- npm test
    perf report -i profile/perf.data

  Choose the event, and inject the same run again in another way:
    jitinject record -o run --perf-args '-e cpu-clock -F 999' -- java App.java
    jitinject -i run/original/perf.data -o run/packed.data --elf-dir run/elf --pack

Exit status:
  That of COMMAND if it fails; 126 if it cannot be run, 127 if it is not found;
  else 1 if there is no profile, and 3 for a fault under --strict";

#[derive(Args)]
pub struct Record {
    /// The folder for the profile, new or empty [default: profile, or else profile-2 and so on]
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub output: Option<PathBuf>,
    /// The perf to record with
    #[arg(long, value_name = "PROGRAM", default_value = "perf", value_hint = ValueHint::CommandName)]
    pub perf: PathBuf,
    /// Further arguments for `perf record`, split as by a shell; can be repeated
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    pub perf_args: Vec<String>,
    /// As for `perf record`, or none [default: dwarf,65528 for Python, else fp]
    #[arg(long, value_name = "MODE")]
    pub call_graph: Option<String>,
    /// Give the JVM this agent, such as perf's libperf-jvmti.so [default: jitinject's own]
    #[arg(long, value_name = "FILE")]
    pub jvm_agent: Option<PathBuf>,
    /// Give the JVM no agent, and take its names from the map that it writes at exit
    #[arg(long, conflicts_with = "jvm_agent")]
    pub no_jvm_agent: bool,
    /// Switch Python on although the command itself is not Python
    #[arg(long, value_name = "RUNTIME", ignore_case = true, value_parser = switched_programs())]
    pub switch: Vec<String>,
    /// Do not switch this runtime on; can be repeated
    #[arg(long, value_name = "RUNTIME", ignore_case = true, value_parser = switched_programs())]
    pub no_switch: Vec<String>,
    /// Write every function, and not only the sampled ones
    #[arg(long, conflicts_with = "only_sampled")]
    pub all_functions: bool,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    #[command(flatten, next_help_heading = "Injection")]
    pub injection: Injection,
}

fn switched_programs() -> PossibleValuesParser {
    PossibleValuesParser::new(record::RUNTIMES)
}
