//! Tells whether a dump, a script and a map are plainly of different builds.

use super::Ran;
use super::decode::{Map, Point, Segment};
use super::script::{Script, is_in_word, is_space};

/// Whether the functions that ran start where `script` has functions.
pub fn script_fits(script: &Script, ran: &Ran) -> bool {
    // Class initialisers, which are named in angle brackets, can start at any member.
    let functions = ran
        .functions
        .iter()
        .filter(|(start, name)| *start != Point::default() && !name.starts_with(b"<"));
    let misfits = functions.clone().filter(|(start, _)| !starts_function(script, *start));
    misfits.count() * 20 <= functions.count()
}

/// V8 places a function at its parameters, or at the keyword before them.
fn starts_function(script: &Script, point: Point) -> bool {
    const LONGEST_WORD: usize = 256;
    let Some((before, rest)) = script.split_at(point) else { return false };
    let rest = &rest[..rest.len().min(LONGEST_WORD)];
    let (word, rest) = rest.split_at(rest.iter().take_while(|&&unit| is_in_word(unit)).count());
    if word.is_empty() {
        return rest.first() == Some(&b'('.into());
    }
    let is = |text: &str| text.encode_utf16().eq(word.iter().copied());
    let following = rest.iter().copied().filter(|&unit| !is_space(unit)).take(2);
    !before.last().is_some_and(|&unit| is_in_word(unit))
        && (is("async") || is("class") || following.eq("=>".encode_utf16()))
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
