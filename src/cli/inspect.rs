//! `jitinject inspect`.

use super::json::JsonFile;
use super::{args, bad_usage, console, status};
use crate::api::Options;
use crate::command::inspect::inspect;
use crate::os::PathKind;

pub fn run(arguments: args::Inspect) -> anyhow::Result<u8> {
    let (file, json) = match (arguments.file, arguments.json) {
        (Some(file), json) => (file, json.map(|out| out.unwrap_or("-".into()))),
        // In `inspect --json FILE`, the only name is the thing to inspect.
        (None, Some(Some(file))) => (file, Some("-".into())),
        (None, _) => return Err(bad_usage("inspect needs a FILE")),
    };
    let is_json_printed =
        json.as_deref().is_some_and(|json| PathKind::of(json) == PathKind::Standard);
    let json = json.map(|json| JsonFile::prepare(&json, &file, None)).transpose()?;
    let options = Options {
        jit_dirs: arguments.search.jit_dir,
        force: arguments.search.force,
        ..Options::new(&file)
    };
    let inspection = inspect(&options).map_err(|error| JsonFile::fail(json.as_ref(), error))?;
    let document = inspection.document(arguments.records);
    match json {
        None => console::print(|out| inspection.write_text(out, arguments.records))?,
        // A long list of records is not held in memory on its way to standard output.
        Some(_) if is_json_printed => {
            console::print(|out| crate::util::json::write(out, &document))?
        }
        Some(json) => json.save_body(&document)?,
    }
    Ok(status(arguments.strict, inspection.has_faults()))
}
