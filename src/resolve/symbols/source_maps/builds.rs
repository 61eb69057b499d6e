//! Tells whether a dump, a script and a map are plainly of different builds.

use super::Ran;
use super::decode::{Map, Point, Segment};
use super::script::{Script, is_in_word};

/// If the functions that ran start where `script` has functions: how many columns V8 counted for a
/// byte order mark. Node leaves that in a CommonJS module and takes it from an ES module.
pub fn fit_script(script: &Script, ran: &Ran) -> Option<u32> {
    let starts = ran.functions.iter().map(|&(start, _)| start).filter(|&it| it != Point::default());
    let misfits = |columns| {
        let starts = starts.clone().map(|start| start.without_first(columns));
        (starts.filter(|&start| !may_start_function(script, start)).count(), columns)
    };
    let (misfits, columns) = (0..=u32::from(script.has_bom)).map(misfits).min()?;
    (misfits * 20 <= starts.count()).then_some(columns)
}

/// V8 places a function at its parameters or at a keyword before them, and the initialiser of a
/// class at one of its members.
fn may_start_function(script: &Script, point: Point) -> bool {
    const REACH: usize = 256;
    let Some((before, rest)) = script.split_at(point) else { return false };
    let before = String::from_utf16_lossy(&before[before.len().saturating_sub(REACH)..]);
    let rest = String::from_utf16_lossy(&rest[..rest.len().min(REACH)]);
    let is_letter = |character: char| u16::try_from(character).is_ok_and(is_in_word);
    let after_word = rest.trim_start_matches(is_letter);
    let word = &rest[..rest.len() - after_word.len()];
    let is_keyword = matches!(word, "async" | "class");
    let is_parameter = !word.is_empty() && after_word.trim_start().starts_with("=>");
    let is_member = before.trim_end_matches([' ', '\t']).ends_with(['{', '}', ';', '\n', '/'])
        && (!word.is_empty() || rest.starts_with(['#', '[', '"', '\'']));
    rest.starts_with('(')
        || is_member
        || (is_keyword || is_parameter) && !before.ends_with(is_letter)
}

/// Whether the segments of `map` lie in `script`, and between its words. An edit moves only what
/// follows it, so each stretch must pass by itself.
pub fn map_fits_script(map: &Map, script: &Script) -> bool {
    const STRETCH: usize = 256;
    let misfits = |pair: &&[Segment]| {
        let [before, point] = [pair[0].generated, pair[1].generated];
        // Some tools give each character a segment.
        let is_next = before.line == point.line && point.column - before.column <= 1;
        let has_word = |unit: Option<&u16>| unit.is_some_and(|&unit| is_in_word(unit));
        script.split_at(point).is_none_or(|(before, rest)| {
            !is_next && has_word(before.last()) && has_word(rest.first())
        })
    };
    let length = map.segments.len().min(STRETCH);
    let fits = |stretch: &[Segment]| stretch.windows(2).filter(misfits).count() * 10 <= length;
    map.segments.chunks(STRETCH).all(fits)
}

/// For want of the script: whether the positions that ran are where the map has segments.
/// Only those count that lie where it is detailed, or after its end.
pub fn map_fits_positions(map: &Map, ran: &Ran) -> bool {
    const LONGEST_DETAIL: u32 = 16;
    const FEWEST_TO_JUDGE_BY: usize = 10;
    let last_line = map.segments.last().map(|segment| segment.generated.line);
    let hits = |&point: &Point| match map.around(point) {
        _ if Some(point.line) > last_line => Some(false),
        (Some(holder), _) if holder.generated == point => Some(true),
        (Some(holder), Some(next)) => {
            (next.generated.column - holder.generated.column <= LONGEST_DETAIL).then_some(false)
        }
        _ => None,
    };
    let judged = ran.positions.iter().filter_map(hits);
    let count = judged.clone().count();
    count < FEWEST_TO_JUDGE_BY || judged.filter(|&is_hit| is_hit).count() * 2 > count
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_start(text: &str) -> bool {
        let point = Point { line: 0, column: text.find('|').unwrap() as u32 };
        may_start_function(&Script::new(text.replace('|', "").as_bytes()), point)
    }

    #[test]
    fn knows_where_v8_places_functions() {
        for text in
            ["function a|(){}", "f(|a => a)", "f(|async a=>a)", "x=|class{}", "class a{|b=1}"]
        {
            assert!(may_start(text), "{text}");
        }
        for text in ["funct|ion a(){}", "f(|a,b)", "f(a|b=>1)", "a=|1", "f();| g()"] {
            assert!(!may_start(text), "{text}");
        }
    }
}
