//! The modules that webpack's development modes evaluate, each from a string in the bundle.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::map::Map;
use crate::format::script::Text;

const KEY: &str = "//# sourceURL=";

pub fn is_module(script: &[u8]) -> bool {
    script.starts_with(b"webpack://") || script.starts_with(b"webpack-internal://")
}

pub struct Module {
    /// The number of the script that evaluates it, and the folder of that.
    pub bundle: usize,
    pub folder: PathBuf,
    /// `None` if bundles disagree on it.
    pub text: Option<String>,
}

/// By their `sourceURL`.
#[derive(Default)]
pub struct Modules(FxHashMap<Box<[u8]>, Module>);

impl Modules {
    /// Without `is_what_ran`, only the bundle's folder is believed.
    pub fn add_bundle(&mut self, bundle: usize, text: &Text, folder: &Path, is_what_ran: bool) {
        if !text.as_str().contains("sourceURL=webpack") {
            return;
        }
        for text in text.lines().filter_map(evaluated) {
            let url = text.rsplit_once(KEY).and_then(|(_, rest)| rest.lines().next());
            let Some(url) = url.map(|url| Box::from(url.trim().as_bytes())) else { continue };
            let text = is_what_ran.then_some(text);
            match self.0.get_mut(&url) {
                Some(known) if known.text != text => known.text = None,
                Some(_) => {}
                None => drop(self.0.insert(url, Module { bundle, folder: folder.into(), text })),
            }
        }
    }

    pub fn get(&self, url: &[u8]) -> Option<&Module> {
        self.0.get(url)
    }
}

/// The string that a line evaluates. webpack writes it as JSON, and may wrap it in a call.
fn evaluated(line: &str) -> Option<String> {
    let call = line.strip_prefix("eval(")?;
    serde_json::Deserializer::from_str(&call[call.find('"')?..]).into_iter().next()?.ok()
}

/// A map for a module that has none, as under the default `devtool: 'eval'`.
///
/// webpack puts its own lines before a module, drops the lines of its imports and expands the names
/// that they bind. So a line that both texts have just once ties them together, and a line near it
/// is the file's if it holds all of that one's characters in order. There is no map if most lines
/// are left over, as after a compiler.
pub fn map_by_lines(ran: &Text, file: &Text, source: &str) -> Option<Map> {
    let [ran, saved] = [ran, file].map(|text| Vec::from_iter(text.lines().map(essence)));
    let [in_ran, in_saved] = [&ran, &saved].map(|lines| only_places(lines));
    let tie = |line: &&str| Some(in_saved.get(line)?.as_ref()? - in_ran[line]?);
    let ties: Vec<_> = ran.iter().map(tie).collect();
    let mut before = None;
    let mut after = ties.clone();
    for at in (1..after.len()).rev() {
        after[at - 1] = after[at - 1].or(after[at]);
    }
    // The file's last line is followed by an empty one, the comment and perhaps a brace.
    let comment = ran.iter().rposition(|line| line.starts_with(KEY))?;
    let at_end = Some(saved.len() as i64 + 1 - comment as i64);
    let mut pairs = Vec::new();
    for (at, line) in ran.iter().enumerate() {
        before = ties[at].or(before);
        let distances = [after[at].or(at_end), before].into_iter().flatten();
        let mut places = distances.filter_map(|it| usize::try_from(at as i64 + it).ok());
        let place = places.find(|&it| saved.get(it).is_some_and(|saved| is_within(saved, line)));
        pairs.extend(place.map(|place| (at as u32, place as u32)));
    }
    let lines =
        saved.iter().filter(|line| !line.is_empty() && !line.starts_with("import ")).count();
    (2 * pairs.len() > lines).then(|| Map::of_lines(source, pairs.into_iter()))
}

/// Without what webpack takes from a line.
fn essence(line: &str) -> &str {
    line.trim_end().trim_start_matches("export default ").trim_start_matches("export ")
}

/// The number of each line that has text, or `None` if several have that text.
fn only_places<'text>(lines: &[&'text str]) -> FxHashMap<&'text str, Option<i64>> {
    let mut places = FxHashMap::default();
    for (&line, number) in
        lines.iter().zip(0..).filter(|(line, _)| line.contains(char::is_alphabetic))
    {
        places.entry(line).and_modify(|place| *place = None).or_insert(Some(number));
    }
    places
}

fn is_within(part: &str, whole: &str) -> bool {
    let mut rest = whole.chars();
    !part.is_empty() && part.chars().all(|wanted| rest.any(|character| character == wanted))
}
