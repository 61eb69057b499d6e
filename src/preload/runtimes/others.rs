//! Bun, Erlang and Julia. .NET takes variables that harm nothing else, so `record` sets those.

use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::c::{self, Text};
use crate::files::{self, DUMP, MAP};
use crate::protocol::{SWITCHED, TOO_OLD};
use crate::staging;

static GIVES_DUMP_FOLDER: AtomicBool = AtomicBool::new(false);

/// From now on, `JITDUMPDIR` is our folder unless the user has set it.
pub fn give_dump_folder() {
    GIVES_DUMP_FOLDER.store(true, Relaxed);
}

pub fn dump_folder() -> Option<&'static CStr> {
    if !GIVES_DUMP_FOLDER.load(Relaxed) || c::variable(b"JITDUMPDIR").is_some() {
        return None;
    }
    Some(staging::folder()?.leak())
}

pub fn julia_switch() -> Option<&'static CStr> {
    if c::variable(b"ENABLE_JITPROFILING").is_some() || !staging::is_on("Julia") {
        return None;
    }
    staging::note(SWITCHED)?;
    give_dump_folder();
    Some(c"1")
}

/// Bun walks the environment itself, so its variables must really be there.
pub fn switch_bun() -> Option<()> {
    const SWITCH: &CStr = c"BUN_JSC_useJITDump";
    const FOLDER: &CStr = c"BUN_JSC_jitDumpDirectory";
    /// A spelling by which a child tells our value from the user's.
    const OURS: &CStr = c"Yes";
    if c::variable(SWITCH.to_bytes()) == Some(OURS.to_bytes()) {
        c::remove_variable(SWITCH);
        c::remove_variable(FOLDER);
    }
    let has_own = [SWITCH, FOLDER].iter().any(|name| c::variable(name.to_bytes()).is_some());
    if has_own || !staging::is_on("Bun") {
        return None;
    }
    // `JSCInitialize` exits at an option that it does not know, and Bun 1.1 lacks these.
    if !c::file_contains(c"/proc/self/exe", b"jitDumpDirectory") {
        return staging::note(TOO_OLD);
    }
    staging::note(SWITCHED)?;
    c::set_variable(FOLDER, staging::folder()?.c_str());
    c::set_variable(SWITCH, OURS);
    Some(())
}

/// `erlexec` asks, and then becomes the emulator in `BINDIR`.
pub fn erlang_flags() -> Option<&'static CStr> {
    if !staging::is_on("Erlang") {
        return None;
    }
    // An emulator without the JIT, as all before OTP 24 are, exits at the flag.
    let emulator = Text::join(&[c::variable(b"BINDIR")?, b"/beam.smp"])?;
    if !c::file_contains(emulator.c_str(), b"jit-%d.dump") {
        staging::note(TOO_OLD);
        return None;
    }
    let inherited = c::variable(b"ERL_AFLAGS").unwrap_or_default();
    Some(Text::join(&[b"+JPperf true ", inherited])?.leak())
}

/// The emulator's files are ours, unless the user has given the flag too.
pub fn adopt_beam() -> Option<()> {
    let command_line = c::command_line()?;
    let flags = c::arguments(&command_line).filter(|&word| word == b"-JPperf");
    if flags.count() == 1 && staging::is_on("Erlang") {
        staging::note(SWITCHED)?;
        files::add_rules(DUMP | MAP);
    }
    Some(())
}
