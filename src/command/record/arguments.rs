//! The arguments of `perf record` that say what to sample.

use std::ffi::OsString;

use super::words::programs_in;

/// Twice perf's default, since each Python call takes several native frames.
const PYTHON_STACKS: &str = "dwarf,16384";
/// At perf's default of 4,000 samples a second, copies of the stack fill 64 MB in each.
const DWARF_FREQUENCY: &str = "999";

/// The flags that would take the recording out of its folder, or away from the command.
const RESERVED: [&str; 11] = [
    "-o",
    "--output",
    "--switch-output",
    "--switch-output-event",
    "--timestamp-filename",
    "-p",
    "--pid",
    "-t",
    "--tid",
    "--dry-run",
    "--",
];

#[derive(Clone)]
pub struct PerfArguments {
    /// The user's own.
    words: Vec<String>,
    call_graph: Option<String>,
}

impl PerfArguments {
    /// Fails with a flag that must not be among `words`.
    pub fn new(words: Vec<String>, call_graph: Option<String>) -> Result<Self, &'static str> {
        let mut arguments = Self { words, call_graph };
        if let Some(flag) = RESERVED.into_iter().find(|flag| arguments.has(flag)) {
            return Err(flag);
        }
        arguments.call_graph = arguments.own_call_graph().or(arguments.call_graph);
        Ok(arguments)
    }

    /// With DWARF stacks if none were asked for, and every runtime that `command` names needs them.
    pub(super) fn suited_to(&self, command: &[OsString]) -> Self {
        let programs = programs_in(command);
        let needs_dwarf = !programs.is_empty() && programs.iter().all(|named| named.needs_dwarf);
        let default = if needs_dwarf { PYTHON_STACKS } else { "fp" };
        let call_graph = self.call_graph.as_deref().unwrap_or(default);
        Self { words: self.words.clone(), call_graph: Some(call_graph.to_owned()) }
    }

    pub(super) fn without_kernel_chains(&self) -> Self {
        let mut arguments = self.clone();
        arguments.words.push("--user-callchains".to_owned());
        arguments
    }

    pub(super) fn has_dwarf_stacks(&self) -> bool {
        self.call_graph.as_deref().is_some_and(|mode| mode.starts_with("dwarf"))
    }

    pub(super) fn is_system_wide(&self) -> bool {
        ["-a", "--all-cpus", "-C", "--cpu"].iter().any(|flag| self.has(flag))
    }

    /// The user's come last, and so override ours.
    pub(super) fn all(&self) -> Vec<&str> {
        // The cache lies outside the folder, and following BPF programs adds a second to each run.
        let mut all = vec!["-k", "mono", "--no-buildid-cache", "--no-bpf-event"];
        if let Some(mode) = self.call_graph.as_deref().filter(|&mode| mode != "none") {
            all.extend(["--call-graph", mode]);
        }
        if self.has_dwarf_stacks() && !self.has("-c") && !self.has("--count") {
            all.extend(["-F", DWARF_FREQUENCY]);
        }
        all.extend(self.words.iter().map(String::as_str));
        all
    }

    /// A short flag can have its value joined to it, and a long one after `=`.
    fn has(&self, flag: &str) -> bool {
        let mut rests = self.words.iter().filter_map(|word| word.strip_prefix(flag));
        rests.any(|rest| rest.is_empty() || rest.starts_with('=') || !flag.starts_with("--"))
    }

    fn own_call_graph(&self) -> Option<String> {
        let mut mode = None;
        let mut words = self.words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            mode = match word {
                "--call-graph" => words.next(),
                _ => word.strip_prefix("--call-graph=").or(mode),
            };
        }
        mode.map(str::to_owned)
    }
}
