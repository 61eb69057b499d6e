//! The arguments of `perf record` that say what to sample.

/// The most that perf can copy, since each Python call takes several native frames.
const PYTHON_STACKS: &str = "dwarf,65528";
/// Samples a second. perf's own 4,000 cost a program several per cent of its time.
const FREQUENCY: &str = "999";
/// Copies of the stack then fill 16 MB in each second.
const PYTHON_FREQUENCY: &str = "249";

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

/// The short flags that take a value, which is the rest of their word or else the next one.
const SHORT_WITH_VALUE: &str = "cCDeFGjkmoprtu";
/// Those whose value can only be the rest of their word.
const SHORT_WITH_OPTIONAL_VALUE: &str = "ISz";
const LONG_WITH_VALUE: [&str; 2] = ["--call-graph", "--event"];

#[derive(Clone)]
pub struct PerfArguments {
    /// The user's own.
    words: Vec<String>,
    /// The same as flags, each with its value if that matters here.
    flags: Vec<(String, String)>,
    call_graph: String,
    has_python_stacks: bool,
}

impl PerfArguments {
    /// Fails with a flag that must not be among `words`.
    pub fn new(
        words: Vec<String>,
        call_graph: Option<&str>,
        is_for_python: bool,
    ) -> Result<Self, &'static str> {
        let flags = flags_in(&words);
        let own_mode = flags.iter().rfind(|(flag, _)| flag == "--call-graph");
        let chosen = own_mode.map(|(_, mode)| mode.as_str()).or(call_graph);
        let has_python_stacks = chosen.is_none() && is_for_python;
        let default = if has_python_stacks { PYTHON_STACKS } else { "fp" };
        let call_graph = chosen.unwrap_or(default).to_owned();
        let arguments = Self { words, flags, call_graph, has_python_stacks };
        match RESERVED.into_iter().find(|flag| arguments.has_any(&[flag])) {
            Some(flag) => Err(flag),
            None => Ok(arguments),
        }
    }

    /// perf keeps the mappings that the held command has before its exec, and with libunwind it
    /// can take that libc's address for the one of the command's own.
    pub(super) fn without_early_mappings(&self) -> Self {
        let mut arguments = self.clone();
        if self.has_dwarf_stacks() && !self.is_system_wide() {
            arguments.words.insert(0, "--synth=task".to_owned());
        }
        arguments
    }

    pub(super) fn without_kernel_chains(&self) -> Self {
        let mut arguments = self.clone();
        arguments.words.push("--user-callchains".to_owned());
        arguments
    }

    pub(super) fn has_dwarf_stacks(&self) -> bool {
        self.call_graph.starts_with("dwarf")
    }

    /// Whether the DWARF stacks were our choice, and not the user's.
    pub fn chose_dwarf_stacks(&self) -> bool {
        self.has_python_stacks
    }

    pub(super) fn is_system_wide(&self) -> bool {
        self.has_any(&["-a", "--all-cpus", "-C", "--cpu"])
    }

    pub fn fills_buildid_cache(&self) -> bool {
        !self.has_any(&["-N", "--no-buildid-cache", "-B", "--no-buildid"])
    }

    /// The user's come last, and so override ours.
    pub(super) fn all(&self) -> Vec<&str> {
        // Following BPF programs adds a second to each run.
        let mut all = vec!["--no-bpf-event"];
        // `parse_clockid` refuses a second clock.
        if !self.has_any(&["-k", "--clockid"]) {
            all.extend(["-k", "mono"]);
        }
        if self.call_graph != "none" {
            all.extend(["--call-graph", &self.call_graph]);
        }
        if !self.has_any(&["-c", "--count", "-F", "--freq"]) && !self.has_tracepoint() {
            all.extend(["-F", if self.has_python_stacks { PYTHON_FREQUENCY } else { FREQUENCY }]);
        }
        all.extend(self.words.iter().map(String::as_str));
        all
    }

    fn has_any(&self, wanted: &[&str]) -> bool {
        self.flags.iter().any(|(flag, _)| wanted.contains(&flag.as_str()))
    }

    /// perf records each hit of one, unless it is given a rate.
    fn has_tracepoint(&self) -> bool {
        const MODIFIERS: &str = "ukhIGHpPSDWebR";
        let lists = self.flags.iter().filter(|(flag, _)| flag == "-e" || flag == "--event");
        let events = lists.flat_map(|(_, list)| list.split([',', '{', '}']));
        let mut endings = events.filter_map(|event| Some(event.split_once(':')?.1));
        endings.any(|ending| !ending.chars().all(|letter| MODIFIERS.contains(letter)))
    }
}

fn flags_in(words: &[String]) -> Vec<(String, String)> {
    let mut flags = Vec::new();
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        if word.starts_with("--") {
            let (flag, mut value) = word.split_once('=').unwrap_or((word, ""));
            if LONG_WITH_VALUE.contains(&word) {
                value = words.next().unwrap_or_default();
            }
            flags.push((flag.to_owned(), value.to_owned()));
            continue;
        }
        let mut letters = word.strip_prefix('-').unwrap_or_default().chars();
        while let Some(letter) = letters.next() {
            let mut value = "";
            if SHORT_WITH_VALUE.contains(letter) || SHORT_WITH_OPTIONAL_VALUE.contains(letter) {
                value = letters.as_str();
                letters = "".chars();
            }
            if SHORT_WITH_VALUE.contains(letter) && value.is_empty() {
                value = words.next().unwrap_or_default();
            }
            flags.push((format!("-{letter}"), value.to_owned()));
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<PerfArguments, &'static str> {
        PerfArguments::new(text.split(' ').map(str::to_owned).collect(), None, false)
    }

    #[test]
    fn short_flags_can_be_joined_but_a_value_holds_none() {
        for text in ["-a", "-ga", "-ag", "-gC0", "-F 99 -gaN"] {
            assert!(parse(text).unwrap().is_system_wide(), "{text}");
        }
        for text in ["-etask-clock", "-ge task-clock", "-Fmax", "-Iax"] {
            assert!(!parse(text).unwrap().is_system_wide(), "{text}");
        }
        assert_eq!(parse("-go x").err(), Some("-o"));
    }

    #[test]
    fn our_clock_and_rate_yield_to_the_users_and_to_tracepoints() {
        let count = |text, flag| parse(text).unwrap().all().iter().filter(|&&x| x == flag).count();
        assert_eq!(count("-k mono", "-k"), 1);
        assert_eq!(count("--clockid=mono", "-k"), 0);
        assert_eq!(count("-e cycles:upp", "-F"), 1);
        assert_eq!(count("-gc 1000", "-F"), 0);
        assert_eq!(count("--event cycles,sched:sched_switch", "-F"), 0);
    }
}
