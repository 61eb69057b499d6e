//! Node and Deno.

use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int};
use core::mem;

use super::node_sea;
use crate::c::{self, Text};
use crate::files::{self, BUFFERED, DUMP, V8_LOG};
use crate::protocol::{DWARF, NO_JIT, SNAPSHOT, SWITCHED, TOO_OLD};
use crate::staging;

const DUMP_FLAGS: [&CStr; 2] = [c"--perf-prof", c"--interpreted-frames-native-stack"];
const DWARF_FLAG: &CStr = c"--perf-prof-unwinding-info";
/// For the text of each script as it ran, and for the chains of inlined calls.
const LOG_FLAGS: [&CStr; 3] = [c"--log-code", c"--log-source-code", c"--log-source-position"];

/// The options of Node whose value can be the next argument, and so is not the script.
const OPTIONS_WITH_VALUES: &[u8] = b"-e -p -pe -r -C --eval --print --require --import --loader \
    --experimental-loader --conditions --env-file --env-file-if-exists --input-type --title \
    --snapshot-blob --disable-warning --unhandled-rejections --inspect-port --watch-path \
    --test-reporter --test-reporter-destination --test-name-pattern --icu-data-dir \
    --openssl-config --redirect-warnings --diagnostic-dir --cpu-prof-dir --cpu-prof-name";

/// What the user's own flags ask for.
#[derive(Default)]
struct OwnFlags {
    has_dump: bool,
    has_log: bool,
    is_jitless: bool,
    makes_snapshot: bool,
    has_snapshot: bool,
}

impl OwnFlags {
    fn add(&mut self, word: &[u8]) {
        let Some(flag) = word.strip_prefix(b"--") else { return };
        let name = flag.split(|&byte| byte == b'=').next().unwrap_or(flag);
        let is = |wanted: &[u8]| {
            name.iter()
                .map(|&byte| if byte == b'_' { b'-' } else { byte })
                .eq(wanted.iter().copied())
        };
        self.has_dump |= is(b"perf-prof");
        self.has_log |= is(b"prof") || is(b"prof-cpp") || name.starts_with(b"log");
        self.is_jitless |= is(b"jitless") || is(b"lite-mode");
        self.makes_snapshot |= name.starts_with(b"build-snapshot") || name.ends_with(b"sea-config");
        self.makes_snapshot |= is(b"build-sea");
        self.has_snapshot |= is(b"snapshot-blob");
    }

    /// Our flags, once the library is ready for their files.
    fn switch_on(&self) -> Option<Vec<&'static CStr>> {
        // V8 stops if it is to give each interpreted function code of its own.
        if self.is_jitless {
            return withhold(NO_JIT);
        }
        let mut flags = Vec::new();
        flags.try_reserve(DUMP_FLAGS.len() + LOG_FLAGS.len() + 2).ok()?;
        staging::note(SWITCHED)?;
        flags.extend(DUMP_FLAGS);
        files::add_rules(if self.has_dump { BUFFERED } else { BUFFERED | DUMP });
        if staging::is_on(DWARF) {
            flags.push(DWARF_FLAG);
        }
        if !self.has_log {
            flags.extend(LOG_FLAGS);
            files::add_rules(V8_LOG);
        }
        Some(flags)
    }
}

fn withhold<T>(reason: &str) -> Option<T> {
    staging::note(reason);
    None
}

/// Gives the flags to V8 itself, before Node gives it the user's, which therefore win. They show
/// in neither `NODE_OPTIONS` nor `process.execArgv`, and hold for every worker.
pub fn switch_node() -> Option<()> {
    if c::symbol(c"_ZN4node5StartEiPPc").is_null() || !staging::is_on("Node") {
        return None;
    }
    let set_flags = c::symbol(c"_ZN2v82V823SetFlagsFromCommandLineEPiPPcb");
    // SAFETY: it is null, or the C++ function whose name spells this type.
    let set_flags: Option<unsafe extern "C" fn(*mut c_int, *mut *const c_char, bool)> =
        unsafe { mem::transmute(set_flags) };
    let set_flags = set_flags?;

    let command_line = c::command_line()?;
    // Electron's helper processes have a sandbox, in which no file can be made.
    if c::arguments(&command_line).next()?.starts_with(b"--type=") {
        return None;
    }
    let own = node_flags(&command_line);
    // A snapshot or code cache is for one set of flags. From V8 12 on, a snapshot ignores ours.
    if own.makes_snapshot || own.has_snapshot && v8_version()? < 12 || node_sea::has_compiled_code()
    {
        return withhold(SNAPSHOT);
    }

    for flag in own.switch_on()? {
        let mut argv = [c"node".as_ptr(), flag.as_ptr()];
        // SAFETY: the count is that of the list. V8's flags need no constructor, and it changes only
        // the list, from which it removes what it knows. It says nothing of the rest.
        unsafe { set_flags(&mut 2, argv.as_mut_ptr(), true) };
    }
    Some(())
}

fn node_flags(command_line: &Text) -> OwnFlags {
    let mut own = OwnFlags::default();
    let options = c::variable(b"NODE_OPTIONS").unwrap_or_default();
    options.split(|byte| b" \"".contains(byte)).for_each(|word| own.add(word));
    let mut arguments = c::arguments(command_line).peekable();
    while let Some(word) = arguments.next_if(|word| word.starts_with(b"-") && *word != b"--") {
        own.add(word);
        if OPTIONS_WITH_VALUES.split(|&byte| byte == b' ').any(|option| option == word) {
            arguments.next_if(|value| !value.starts_with(b"--"));
        }
    }
    own
}

/// The first of its numbers.
fn v8_version() -> Option<u32> {
    // SAFETY: it is null, or the C++ function whose name spells this type.
    let version: Option<extern "C" fn() -> *const c_char> =
        unsafe { mem::transmute(c::symbol(c"_ZN2v82V810GetVersionEv")) };
    // SAFETY: it returns a constant C string.
    let version = unsafe { c::string(version?()) }?;
    version.to_str().ok()?.split('.').next()?.parse().ok()
}

pub fn deno_flags() -> Option<&'static CStr> {
    // Node asks for whatever variable a script does.
    if files::has_rules() || !staging::is_on("Deno") {
        return None;
    }
    // Deno exits at a flag that its V8 lacks, and this is the newest of ours.
    if !c::file_contains(c"/proc/self/exe", b"log_source_position") {
        return withhold(TOO_OLD);
    }
    let inherited = c::variable(b"DENO_V8_FLAGS").unwrap_or_default();
    let command_line = c::command_line()?;
    let given = c::arguments(&command_line).filter_map(|word| word.strip_prefix(b"--v8-flags="));
    let mut own = OwnFlags::default();
    for list in given.chain([inherited]) {
        list.split(|&byte| byte == b',').for_each(|word| own.add(word));
    }
    let mut list = Text::join(&[inherited])?;
    for flag in own.switch_on()? {
        let comma: &[u8] = if list.bytes().is_empty() { b"" } else { b"," };
        list = Text::join(&[flag.to_bytes(), comma, list.bytes()])?;
    }
    Some(list.leak())
}
