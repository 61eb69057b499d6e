//! `jitinject jvm-agent`.

use std::path::Path;

use anyhow::ensure;

use crate::api::Error;
use crate::command::record::library::AGENT;
use crate::os::{Access, Mapped};
use crate::write::recording::write_small_file;

const SETTING: &str = "FILE";

pub fn run(path: &Path) -> anyhow::Result<u8> {
    ensure!(!AGENT.is_empty(), "the agent is built only for Linux; run this where the JVM runs");
    if path.is_file() && !is_replaceable(&Mapped::open(path)?) {
        let cause = "is no agent of jitinject's, and is never replaced";
        return Err(Error::refused(path, cause, SETTING).into());
    }
    // A JVM that has loaded an earlier file keeps it, as this one takes over only the name.
    write_small_file(path, AGENT, Access::PUBLIC, SETTING)?;
    Ok(0)
}

/// Whether a file is empty, or the agent of any version.
fn is_replaceable(old: &[u8]) -> bool {
    let holds = |text: &[u8]| memchr::memmem::find(old, text).is_some();
    let is_agent = old.starts_with(b"\x7fELF") && holds(b"Agent_OnAttach") && holds(b"/jitinject-");
    // The binary holds all that the agent does, and more.
    old.is_empty() || is_agent && !holds(b"jvm-agent")
}
