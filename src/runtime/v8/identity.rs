//! What stays of V8's names from run to run.

use super::{CodeName, Label};
use crate::runtime::{Identity, Instance};

pub fn identify(name: &str) -> Option<Identity> {
    if let Some(function) = webassembly_function(name) {
        return Some(function);
    }
    let label = Label::parse(CodeName::parse(name.as_bytes())?.label)?;
    let text = |bytes| str::from_utf8(bytes).ok();
    Some(Identity::in_script(
        text(label.name)?,
        text(label.script)?,
        label.line,
        label.column.unwrap_or(1),
    ))
}

/// `CodeEventLogger::CodeCreateEvent` adds the function's index and its tier to its name.
fn webassembly_function(name: &str) -> Option<Identity> {
    let (rest, tier) = name.split_once(':')?.1.rsplit_once('-')?;
    let (name, index) = rest.rsplit_once('-').filter(|_| matches!(tier, "liftoff" | "turbofan"))?;
    let instance =
        Instance::InModule { index: index.parse().ok()?, is_optimised: tier != "liftoff" };
    Some(Identity::in_file(name, "<wasm>", instance))
}

pub fn is_stub(name: &str) -> bool {
    identify(name).is_none() && !name.starts_with("Builtin:InterpreterEntry")
}
