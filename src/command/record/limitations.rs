//! What a profile lacks because of the way in which it had to be recorded, and why.

use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use indexmap::IndexMap;

use super::Request;
use super::gather::ForkTree;
use super::protocol::{
    LIBRARY, NO_JIT, OWN_SWITCHES, PYTHON_JIT, REFUSES_AGENTS, SNAPSHOT, SWITCHED, TOO_OLD,
};
use super::switches::{Agent, DOTNET, JAVA, PYTHON, RUNTIMES};
use crate::api::{Code, Warning};
use crate::model::ImageId;
use crate::os::StartTime;
use crate::read::recording::Recording;
use crate::runtime;

/// Processes with fewer than one sample in this many are not worth a warning.
const SLIGHT_SHARE: u64 = 20;

/// What follows a runtime's name in the warning, and the advice.
type Limitation = (&'static str, &'static str);

const OWN_SWITCH: &str = "give it its own switch in the command";

/// By the word in the library's note.
const NOTED: [(&str, Limitation); 6] = [
    (
        SNAPSHOT,
        (
            "ran without its switches, as V8 refuses a snapshot or code cache that was made with others",
            "to see its functions, start the program from its source",
        ),
    ),
    (
        NO_JIT,
        (
            "ran without its switches, as it was told to compile nothing",
            "leave out --jitless and --lite-mode to see its functions",
        ),
    ),
    (TOO_OLD, ("ran without its switches, as this version lacks them", "use a newer one")),
    (
        PYTHON_JIT,
        (
            "ran without its switches, as they would turn off the JIT that PYTHON_JIT or CINDERX_JIT \
         variables ask for",
            "unset those to see Python's functions in the stacks",
        ),
    ),
    (
        OWN_SWITCHES,
        (
            "ran with perf support as you set it and wrote no jitdump, so its stacks may lack Python's \
         functions",
            "leave out -X perf, PYTHONPERFSUPPORT and PYTHON_PERF_JIT_SUPPORT",
        ),
    ),
    (
        REFUSES_AGENTS,
        (
            "ran without an agent, which it refuses while it makes a class archive, so its code has at \
         most names",
            "leave out options such as -XX:+AutoCreateSharedArchive and -XX:ArchiveClassesAtExit",
        ),
    ),
];

/// `notes` are the library's, by PID.
pub fn of(
    fork_tree: &ForkTree,
    request: &Request,
    notes: &HashMap<u32, String>,
    status: ExitStatus,
) -> Vec<Warning> {
    let mut warnings = of_runtimes(fork_tree, request, notes);
    warnings.extend(of_survivors(fork_tree));
    if fork_tree.recording.has_lost_records {
        let advice = "sample less often with --perf-args '-F 199', or give perf more room with -m";
        warnings.push(warning("perf could not keep up, and lost some records", advice));
    }
    if has_failed(status) && has_switched_python(fork_tree, request, notes) {
        let cause = "the command failed, and Python's switches can cause that: each call takes \
            room on the C stack, so deep recursion ends sooner";
        warnings.push(warning(cause, "if it works alone, add --no-switch python"));
    }
    warnings
}

fn warning(cause: &str, advice: &str) -> Warning {
    Warning::new(Code::RECORD_LIMITED, cause, advice)
}

/// To be stopped is no failure.
fn has_failed(status: ExitStatus) -> bool {
    !status.success() && !matches!(status.signal(), Some(libc::SIGINT | libc::SIGTERM))
}

fn has_switched_python(
    fork_tree: &ForkTree,
    request: &Request,
    notes: &HashMap<u32, String>,
) -> bool {
    let mut processes = fork_tree.images().filter_map(|(id, _)| Process::of(fork_tree, id, notes));
    request.switches.is_on(PYTHON)
        && processes.any(|process| process.runtime == PYTHON && process.has_noted(SWITCHED))
}

fn of_runtimes(
    fork_tree: &ForkTree,
    request: &Request,
    notes: &HashMap<u32, String>,
) -> Vec<Warning> {
    let processes = &fork_tree.recording.processes;
    let with_dump: HashSet<ImageId> = processes.markers.iter().map(|marker| marker.image).collect();
    let by_image = samples_by_image(fork_tree.recording);
    let mut samples = IndexMap::<_, u64>::new();
    for (id, _) in fork_tree.images() {
        if let Some(count) = by_image.get(&id)
            && let Some(process) = Process::of(fork_tree, id, notes)
            && !processes.lineage(id, Default::default()).any(|(id, _)| with_dump.contains(&id))
            && let Some(limitation) = process.without_dump(request)
        {
            *samples.entry((process.runtime, limitation)).or_default() += count;
        }
    }
    samples.retain(|_, count| *count * SLIGHT_SHARE >= fork_tree.recording.samples);
    let limitations = samples.into_keys();
    limitations.map(|(name, (lack, advice))| warning(&format!("{name} {lack}"), advice)).collect()
}

/// A process image with a runtime in it.
struct Process<'run> {
    runtime: &'static str,
    mapped_files: Vec<&'run [u8]>,
    note: Option<&'run String>,
}

impl<'run> Process<'run> {
    fn of(
        fork_tree: &ForkTree<'run>,
        id: ImageId,
        notes: &'run HashMap<u32, String>,
    ) -> Option<Self> {
        let processes = &fork_tree.recording.processes;
        let mut mapped_files = processes.binaries(id);
        // The last is the command's name, which a version manager's shell script has too.
        mapped_files.pop();
        let note = processes.ancestry(id).find_map(|image| notes.get(&image.pid.0));
        let runtime = match runtime::program_of(&mapped_files) {
            Some(program) => program.name,
            // A single executable application has a name of its own.
            None if note?.contains(SNAPSHOT) => "Node",
            None => return None,
        };
        Some(Self { runtime, mapped_files, note })
    }

    fn has_noted(&self, word: &str) -> bool {
        self.note.is_some_and(|note| note.contains(word))
    }

    fn has_mapped(&self, start: &str) -> bool {
        self.mapped_files.iter().any(|name| name.starts_with(start.as_bytes()))
    }

    /// Why it wrote no jitdump.
    fn without_dump(&self, request: &Request) -> Option<Limitation> {
        if !RUNTIMES.contains(&self.runtime) || request.switches.off.contains(&self.runtime) {
            return None;
        }
        if !request.switches.is_on(self.runtime) {
            return Some((
                "ran without its switches, which slow it down and are set only when the command \
                 itself is Python",
                "add --switch python to see its functions in the stacks",
            ));
        }
        if !self.has_mapped("ld-") {
            return Some(("is linked statically, so it could not be switched on", OWN_SWITCH));
        }
        if !self.has_mapped(LIBRARY) {
            return Some((
                "was not switched on, as its environment was replaced, or LD_PRELOAD was dropped \
                 for a sandbox or a program with privileges",
                "let the variable LD_PRELOAD reach it, or give it its own switch in the command",
            ));
        }
        if let Some((_, limitation)) = NOTED.iter().find(|(word, _)| self.has_noted(word)) {
            return Some(*limitation);
        }
        match (self.runtime, self.note) {
            (DOTNET, _) => None,
            (JAVA, None) if !self.has_mapped("libjli") => Some((
                "was not switched on, as it was not started by a JDK's launcher",
                "give it the agent that `jitinject jvm-agent` writes, with -agentpath",
            )),
            (_, None) => Some((
                "was not switched on, as it ran as another user or in a sandbox, and could not \
                 write to the private folder of the run",
                "run record as that user, or give it its own switch in the command",
            )),
            (JAVA, Some(_)) if matches!(request.switches.agent, Agent::None) => Some((
                "ran without an agent, so its names come from the map that it writes at exit, which \
                 has no lines, no instructions and no methods of unloaded classes",
                "leave out --no-jvm-agent",
            )),
            (PYTHON, Some(_)) => self.of_python(request),
            (_, Some(_)) => None,
        }
    }

    fn of_python(&self, request: &Request) -> Option<Limitation> {
        if !self.has_noted(SWITCHED) {
            return Some((
                "did not read its switches, so its functions are not in the stacks",
                "use Python 3.12 or later, without -E or -I, which make it ignore the environment",
            ));
        }
        // Our unwinder gets through the trampolines of a map, and perf's does not.
        if request.perf_arguments.chose_dwarf_stacks() {
            return None;
        }
        let lack = if request.perf_arguments.has_dwarf_stacks() {
            "wrote no jitdump, so perf's unwinding stops at the innermost Python function"
        } else {
            "shows its functions in these stacks only if it was built with frame pointers"
        };
        Some((lack, "if callers are missing, leave out --call-graph"))
    }
}

fn of_survivors(fork_tree: &ForkTree) -> Option<Warning> {
    let mut running = fork_tree.images().map(|(_, image)| image).filter(|image| {
        image.memory.has_jit_memory
            && image.exited.or(image.replaced).is_none()
            && StartTime::of(image.pid.0).is_some()
    });
    let image = running.next()?;
    let cause = match running.count() {
        0 => format!("{image} outlived the command"),
        others => format!("{image} and {others} more outlived the command"),
    };
    let advice = "the rest of its run is not recorded, so let the command wait for it or stop it";
    Some(warning(&cause, advice))
}

/// A recording that cannot be walked has none here, and fails when it is injected.
fn samples_by_image(recording: &Recording) -> HashMap<ImageId, u64> {
    let batches = recording.fold_samples(
        HashMap::<ImageId, u64>::new,
        |counts, _, sample| *counts.entry(sample.image).or_default() += 1,
        || (),
    );
    let mut all = HashMap::new();
    for (image, count) in batches.into_iter().flatten().flatten() {
        *all.entry(image).or_default() += count;
    }
    all
}
