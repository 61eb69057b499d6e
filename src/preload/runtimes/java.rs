//! HotSpot, through the arguments of its launcher.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::ptr;

use super::others;
use crate::c::{self, File, Text};
use crate::files::{self, MAP};
use crate::protocol::{AGENT, AGENT_LINK, REFUSES_AGENTS, SWITCHED, TOO_OLD};
use crate::staging;

/// With these, the JVM exits if it has an agent, and otherwise runs the program as usual.
const ARCHIVING_AT_EXIT: [&[u8]; 3] =
    [b"+AutoCreateSharedArchive", b"ArchiveClassesAtExit=", b"+RecordDynamicDumpInfo"];
/// With these, it also passes its options on to the archive, or prints them.
const ARCHIVING: [&[u8]; 5] = [
    b"-Xshare:dump",
    b"+DumpSharedSpaces",
    b"AOTMode=record",
    b"AOTMode=create",
    b"AOTCacheOutput=",
];
const FIRST_WITH_MAP: u32 = 17;

/// The launcher's arguments with ours after the first, and a null pointer at the end. A tool such
/// as `javac` passes on those that start with `-J`.
pub fn with_switches(
    arguments: impl Iterator<Item = &'static CStr>,
    version: &CStr,
    is_tool: bool,
) -> Option<&'static [*const c_char]> {
    if !staging::is_on("Java") {
        return None;
    }
    let mut all = Vec::new();
    for argument in arguments {
        all.try_reserve(1).ok()?;
        all.push(argument);
    }
    let mut launch = Launch { own: own_options(&all)?, is_tool, added: Vec::new() };
    launch.switch_on(version)?;

    let (program, rest) = all.split_first()?;
    let mut list = Vec::new();
    list.try_reserve(all.len() + launch.added.len() + 1).ok()?;
    list.extend([program].into_iter().chain(&launch.added).chain(rest).map(|word| word.as_ptr()));
    list.push(ptr::null());
    Some(list.leak())
}

struct Launch {
    /// Every option that the JVM gets anyway. Those of a fork, as JMH makes them, include ours.
    own: Text,
    is_tool: bool,
    added: Vec<&'static CStr>,
}

impl Launch {
    fn switch_on(&mut self, version: &CStr) -> Option<()> {
        if ARCHIVING.iter().any(|option| self.has(option)) {
            return staging::note(REFUSES_AGENTS);
        }
        staging::note(SWITCHED)?;
        if !self.has(b"PreserveFramePointer") {
            self.add(&[b"-XX:+PreserveFramePointer"])?;
        }
        match c::link_target(staging::switch_path(AGENT_LINK)?.c_str()) {
            Some(agent) if !ARCHIVING_AT_EXIT.iter().any(|option| self.has(option)) => {
                self.add_agent(agent.bytes())
            }
            Some(_) => {
                staging::note(REFUSES_AGENTS)?;
                self.add_map(version)
            }
            None => self.add_map(version),
        }
    }

    fn add_agent(&mut self, agent: &[u8]) -> Option<()> {
        let is_ours = agent.strip_prefix(staging::root()?) == Some(AGENT.as_bytes());
        if !is_ours {
            others::give_dump_folder();
        }
        // perf's agent keeps its state in globals, and crashes if it is loaded twice.
        if words(self.own.bytes()).any(is_perf_agent) || self.has(agent) {
            return Some(());
        }
        if is_ours {
            self.add(&[b"-agentpath:", agent, b"=", staging::folder()?.bytes()])
        } else {
            self.add(&[b"-agentpath:", agent])
        }
    }

    fn add_map(&mut self, version: &CStr) -> Option<()> {
        let major = version.to_str().ok()?.split(|c: char| !c.is_ascii_digit()).next()?;
        if major.parse::<u32>().ok()? < FIRST_WITH_MAP {
            return staging::note(TOO_OLD);
        }
        let is_fork = self.has(staging::root()?);
        if is_fork || !self.has(b"+DumpPerfMapAtExit") {
            files::add_rules(MAP);
        }
        if is_fork {
            return Some(());
        }
        self.add(&[b"-XX:+UnlockDiagnosticVMOptions"])?;
        self.add(&[b"-XX:+DumpPerfMapAtExit"])?;
        if !self.has(b"+UnlockDiagnosticVMOptions") {
            self.add(&[b"-XX:-UnlockDiagnosticVMOptions"])?;
        }
        // The map tells only what is there at the exit, so no method should take another's place.
        // Those of unloaded classes give theirs up even so, which the log shows.
        self.add(&[b"-XX:-MethodFlushing"])?;
        let log = b"-Xlog:nmethod+install,codecache=debug:file=";
        self.add(&[log, staging::folder()?.bytes(), b"/perf-%p.log:timenanos:filecount=0"])
    }

    fn has(&self, option: &[u8]) -> bool {
        c::contains(self.own.bytes(), option)
    }

    fn add(&mut self, parts: &[&[u8]]) -> Option<()> {
        let prefix: &[u8] = if self.is_tool { b"-J" } else { b"" };
        let option = Text::join(&[prefix, Text::join(parts)?.bytes()])?;
        self.added.try_reserve(1).ok()?;
        self.added.push(option.leak());
        Some(())
    }
}

/// The launcher has already put `@files` and `JDK_JAVA_OPTIONS` among the arguments.
fn own_options(arguments: &[&CStr]) -> Option<Text> {
    let inherited = [c::variable(b"JAVA_TOOL_OPTIONS"), c::variable(b"_JAVA_OPTIONS")];
    let given = arguments.iter().map(|argument| argument.to_bytes());
    let mut options = Text::join(&[])?;
    for option in given.filter(|word| is_vm_option(word)).chain(inherited.into_iter().flatten()) {
        options = Text::join(&[options.bytes(), b" ", option])?;
    }
    let mut all = Text::join(&[options.bytes()])?;
    for word in words(options.bytes()) {
        let word = word.strip_prefix(b"-J").unwrap_or(word);
        let path = word.strip_prefix(b"-XX:VMOptionsFile=").or(word.strip_prefix(b"-XX:Flags="));
        // Mapping it leaves a pipe unread.
        if let Some(path) = path
            && let Some(file) = File::for_reading(Text::join(&[path])?.c_str())
            && let Some(mapping) = file.map()
        {
            all = Text::join(&[all.bytes(), b" ", mapping.bytes()])?;
        }
    }
    Some(all)
}

fn is_vm_option(word: &[u8]) -> bool {
    let word = word.strip_prefix(b"-J").unwrap_or(word);
    word.starts_with(b"-X") || word.starts_with(b"-agent")
}

fn words(options: &[u8]) -> impl Iterator<Item = &[u8]> {
    options.split(|byte| byte.is_ascii_whitespace() || b"\"'".contains(byte))
}

fn is_perf_agent(word: &[u8]) -> bool {
    c::contains(word, b"perf-jvmti")
}
