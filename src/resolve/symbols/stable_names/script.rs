//! Tells a function of JavaScript from its namesakes by where it stands in its script's text, as
//! in `parse lexer.js in Lexer` and `<anonymous> app.js in main>jobs.push{}#2/3`.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::rank;
use crate::format::javascript::{Item, Kind, Outline};
use crate::resolve::symbols::Symbols;
use crate::resolve::symbols::positions::SourceFunction;
use crate::runtime::{ANONYMOUS, TOP_LEVEL};
use crate::util::printable;

/// A function that lies deeper than this in others without a name of their own gets its position.
const MOST_STEPS: usize = 32;

#[derive(Default)]
pub struct Scripts {
    /// By the address of each outline.
    standings: Mutex<FxHashMap<usize, Arc<[Standing]>>>,
}

/// How an item stands among the others of its script.
#[derive(Clone, Copy, Default)]
struct Standing {
    /// Whether no other has its name.
    is_unique: bool,
    /// Among those with the same parent, owner and name.
    index: u32,
    count: u32,
}

impl Scripts {
    /// `None` if the script's text is not at hand.
    pub fn mark(&self, symbols: &Symbols, function: &SourceFunction) -> Option<String> {
        if function.is_evaluated() || function.is_top_level() {
            return None;
        }
        let (outline, index) = symbols.outlined(function)?;
        let mark = mark(outline, &self.standings(outline), index?, &function.name)?;
        Some(printable(mark.as_bytes()))
    }

    fn standings(&self, outline: &Outline) -> Arc<[Standing]> {
        let mut known = self.standings.lock().unwrap_or_else(PoisonError::into_inner);
        let address = std::ptr::from_ref(outline).addr();
        known.entry(address).or_insert_with(|| standings(&outline.items).into()).clone()
    }
}

fn is_field(item: &Item) -> bool {
    matches!(item.kind, Kind::Field | Kind::StaticField)
}

fn standings(items: &[Item]) -> Vec<Standing> {
    let mut names = FxHashMap::<_, u32>::default();
    let mut steps = FxHashMap::<_, u32>::default();
    let mut standings = vec![Standing::default(); items.len()];
    for (item, standing) in items.iter().zip(&mut standings) {
        if item.kind != Kind::Constructor && !is_field(item) {
            *names.entry(name_key(item)).or_default() += 1;
        }
        let count = steps.entry(step_key(item)).or_default();
        standing.index = *count;
        *count += 1;
    }
    for (item, standing) in items.iter().zip(&mut standings) {
        standing.is_unique =
            !item.name.is_empty() && !is_field(item) && names.get(&name_key(item)) == Some(&1);
        standing.count = steps[&step_key(item)];
    }
    standings
}

fn name_key(item: &Item) -> (&'static str, &str) {
    let accessor = match item.kind {
        Kind::Getter => "get ",
        Kind::Setter => "set ",
        _ => "",
    };
    (accessor, &item.name)
}

fn step_key(item: &Item) -> (Option<u32>, &str, (&str, &str)) {
    (item.parent, &item.owner, name_key(item))
}

/// `engines_name` is what the engine calls the item, and what the mark comes after.
fn mark(
    outline: &Outline,
    standings: &[Standing],
    mut index: usize,
    engines_name: &[u8],
) -> Option<String> {
    // A constructor has its class's name, and all the fields of a class are one function.
    let is_initialiser = engines_name.starts_with(b"<");
    let item = &outline.items[index];
    if item.kind == Kind::Constructor || is_initialiser && is_field(item) {
        index = item.parent? as usize;
    }
    let item = &outline.items[index];
    let before_name = engines_name.strip_suffix(item.name.as_bytes());
    let shows_name = before_name.is_some_and(|before| matches!(before, [] | [.., b'.' | b' ']));
    if shows_name && standings[index].is_unique {
        return Some(String::new());
    }

    let own_step = step(item, !shows_name);
    let mut steps = Vec::new();
    if !standings[index].is_unique {
        steps = steps_to(outline, standings, item.parent)?;
    }
    steps.extend((!own_step.is_empty()).then_some(own_step));
    let place = if steps.is_empty() { TOP_LEVEL.to_owned() } else { steps.join(">") };
    // A place that ends in the item's own name must differ from that of the functions in the item.
    let word = if shows_name || item.name.is_empty() { "in" } else { "as" };
    Some(format!(" {word} {place}{}", rank(standings[index].index, standings[index].count)))
}

/// The items from the nearest one with a unique name down to `innermost`.
fn steps_to(
    outline: &Outline,
    standings: &[Standing],
    innermost: Option<u32>,
) -> Option<Vec<String>> {
    let mut steps = Vec::new();
    for index in innermost.into_iter().flat_map(|index| outline.outwards_from(index as usize)) {
        let (item, standing) = (&outline.items[index], standings[index]);
        if steps.len() == MOST_STEPS {
            return None;
        }
        if standing.is_unique && item.kind != Kind::Constructor {
            steps.push(<[&str; 2]>::from(name_key(item)).concat());
            break;
        }
        let mut text = step(item, true);
        if text.is_empty() {
            text = ANONYMOUS.to_owned();
        }
        steps.push(text + &rank(standing.index, standing.count));
    }
    steps.reverse();
    Some(steps)
}

/// Its owner, and its name if that is wanted.
fn step(item: &Item, with_name: bool) -> String {
    if item.kind == Kind::Constructor {
        return "constructor".to_owned();
    }
    let owner = item.owner.clone();
    if !with_name || item.name.is_empty() {
        return owner;
    }
    let (accessor, name) = name_key(item);
    let dot = if owner.is_empty() { "" } else { "." };
    format!("{accessor}{owner}{dot}{name}")
}
