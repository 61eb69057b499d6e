//! Tells whether a run, a script and a map are of one build.

use super::map::{Map, Segment};
use super::ran::{Ran, Shift};
use crate::format::javascript::{Kind, Outline, Outliner, Point};
use crate::format::script::Text;
use crate::read::v8_log::Decoded;

/// If `file` has the lines of the text that ran: where V8 sees its start.
///
/// Loaders put a wrapper around a file, or blank its `#!` line or its types. A page's script is a
/// part of its file.
pub fn file_fits_text(file: &Text, logged: &Decoded) -> Option<Shift> {
    let shift = Shift::of(logged);
    if file.as_str() == logged.text.as_str() {
        return Some(shift);
    }
    // A loader's map is the surest sign that the text is its work.
    if logged.text.map_url() != file.map_url() {
        return None;
    }
    let [ran, saved] = [&logged.text, file].map(|text| Vec::from_iter(text.lines()).join("\n"));
    let body = if saved.starts_with("#!") { &saved[saved.find('\n')?..] } else { &saved };
    if body.trim().is_empty() {
        return None;
    }
    if let Some(at) = memchr::memmem::find(ran.as_bytes(), body.as_bytes()) {
        let wrapper = end_of(&ran[..at]);
        let indent = if wrapper.line == 0 { shift.columns } else { 0 };
        let lines = shift.lines.checked_add_unsigned(wrapper.line)?;
        return Some(Shift { lines, columns: indent.checked_add_unsigned(wrapper.column)? });
    }
    if is_blanked(&ran, &saved) {
        return Some(shift);
    }
    let start =
        Point { line: shift.lines.try_into().ok()?, column: shift.columns.try_into().ok()? };
    let is_part =
        start != Point::default() && file.split_at(start)?.1.starts_with(logged.text.as_str());
    is_part.then_some(Shift::default())
}

fn end_of(text: &str) -> Point {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    Point {
        line: text.matches('\n').count() as u32,
        column: last_line.encode_utf16().count() as u32,
    }
}

/// Node's type stripping leaves all else in place. It may add or move a semicolon or a bracket.
fn is_blanked(ran: &str, saved: &str) -> bool {
    let mut ran = ran.trim_start_matches('\u{feff}').encode_utf16();
    saved.encode_utf16().all(|original| {
        let Some(unit) = ran.next() else { return false };
        let is_filling = char::from_u32(unit.into())
            .is_some_and(|it| it.is_whitespace() || ";()\u{feff}".contains(it));
        unit == original || is_filling && ![unit, original].contains(&b'\n'.into())
    })
}

/// The same where no log has the text: whether the functions that ran start where `file` has
/// functions, and have their code where it has any. `is_suspect` asks for every test.
pub fn file_fits_dump(
    file: &Text,
    ran: &Ran,
    is_suspect: bool,
    outliner: &Outliner,
) -> Option<Shift> {
    /// So many parameter lists in place are no chance, and spare a large script the parser.
    const ENOUGH: usize = 16;
    let has_bracket =
        |point: Point| file.split_at(point).is_some_and(|(_, rest)| rest.starts_with('('));
    let mut starts = ran.starts.clone();
    starts.sort_unstable();
    starts.dedup();
    starts.retain(|&start| start != Point::default());
    // Node leaves a byte order mark in a CommonJS module, where it counts as a column.
    let shift =
        [1, 0].map(|columns| Shift { lines: 0, columns }).into_iter().max_by_key(|shift| {
            let on_first_line = starts.iter().take_while(|start| start.line == 0);
            on_first_line.filter(|&&start| shift.undo(start).is_some_and(has_bracket)).count()
        })?;
    // A wrapper moves only the first line.
    let first_line = u32::from(starts.last().is_some_and(|start| start.line > 0));
    starts.retain(|start| start.line >= first_line);
    let count = starts.len();
    let mut others: Vec<_> = starts.into_iter().filter_map(|start| shift.undo(start)).collect();
    others.retain(|&start| !has_bracket(start));
    if !is_suspect && count >= ENOUGH && 4 * others.len() <= count {
        return Some(shift);
    }
    if !others.is_empty() {
        let misfits = match outliner.outline(file.as_str()) {
            Ok(outline) => 20 * others.iter().filter(|&&it| !starts_function(&outline, it)).count(),
            // A page is no script, but may hold one.
            Err(_) => 2 * others.len(),
        };
        if misfits > count {
            return None;
        }
    }
    let positions = ran.positions().filter(|point| point.line >= first_line);
    let fits: Vec<_> =
        positions.map(|it| shift.undo(it).is_some_and(|it| starts_token(file, it))).collect();
    let misfits = fits.iter().filter(|&&fits| !fits).count();
    (misfits < 2 || 4 * misfits <= fits.len()).then_some(shift)
}

/// The versions of V8 differ on where in a class they place the initialiser of its fields.
fn starts_function(outline: &Outline, point: Point) -> bool {
    outline.innermost(point).map(|index| &outline.items[index]).is_some_and(|item| {
        item.position == point || matches!(item.kind, Kind::Class | Kind::Field | Kind::StaticField)
    })
}

/// Whether `point` lies in `text`, and not inside a word or an indent.
fn starts_token(text: &Text, point: Point) -> bool {
    text.split_at(point).is_some_and(|(before, rest)| {
        let is_in_space = rest.starts_with([' ', '\t']) && before.ends_with([' ', '\t', '\n']);
        !is_in_space && !splits_word(before, rest)
    })
}

fn splits_word(before: &str, rest: &str) -> bool {
    let is_in_word = |character: char| character.is_alphanumeric() || "_$".contains(character);
    before.ends_with(is_in_word) && rest.starts_with(is_in_word)
}

/// Whether the segments of `map` lie in `text`, and between its words. An edit moves only what
/// follows it, so each stretch must pass by itself.
pub fn map_fits_text(map: &Map, text: &Text, shift: Shift) -> bool {
    const STRETCH: usize = 256;
    let is_misfit = |pair: &&[Segment]| {
        let [before, point] = [pair[0].generated, pair[1].generated];
        // Some tools give each character a segment.
        let is_next = before.line == point.line && point.column - before.column <= 1;
        let parts = shift.undo(point).and_then(|point| text.split_at(point));
        parts.is_none_or(|(before, rest)| !is_next && splits_word(before, rest))
    };
    let length = map.segments.len().min(STRETCH);
    let mut stretches = map.segments.chunks(STRETCH);
    stretches.all(|stretch| stretch.windows(2).filter(is_misfit).count() * 10 <= length)
}

/// For want of the script: whether the positions that ran are where the map has segments.
/// Only those count that lie where it is detailed, or after its end.
pub fn map_fits_dump(map: &Map, ran: &Ran) -> bool {
    const FEWEST_TO_JUDGE_BY: usize = 10;
    let hits: Vec<_> = ran.positions().filter_map(|point| is_hit(map, point)).collect();
    hits.len() < FEWEST_TO_JUDGE_BY
        || hits.iter().filter(|&&is_hit| is_hit).count() * 2 > hits.len()
}

fn is_hit(map: &Map, point: Point) -> Option<bool> {
    const LONGEST_DETAIL: u32 = 16;
    if Some(point.line) > map.segments.last().map(|segment| segment.generated.line) {
        return Some(false);
    }
    match map.around(point) {
        (Some(holder), _) if holder.generated == point => Some(true),
        (Some(holder), Some(next)) => {
            (next.generated.column - holder.generated.column <= LONGEST_DETAIL).then_some(false)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shift(file: &str, ran: &str, start: (i32, i32)) -> Option<(i32, i32)> {
        let logged = Decoded { text: Text::new(ran.into()), start };
        let shift = file_fits_text(&Text::of_file(file.into()), &logged)?;
        Some((shift.lines, shift.columns))
    }

    #[test]
    fn a_text_that_keeps_the_files_lines_is_that_file() {
        assert_eq!(shift("\u{feff}a\r\nb", "\u{feff}a\nb", (0, 0)), Some((0, 1)));
        assert_eq!(shift("a\nb", "(function(){\n {a\nb\n}})", (0, 0)), Some((1, 2)));
        assert_eq!(shift("a\nb", "(()=>{a\nb\n})", (0, -6)), Some((0, 0)));
        assert_eq!(shift("#!/bin/node\na", "\na", (0, 0)), Some((0, 0)));
        assert_eq!(shift("let a: A\nb", "let a   \nb\n//# sourceURL=a.ts", (0, 0)), Some((0, 0)));
        assert_eq!(shift("<p>\n<script>a\nb</script>", "a\nb", (1, 8)), Some((0, 0)));
    }

    #[test]
    fn any_other_is_not() {
        assert_eq!(shift("a\n\nb", "a\nb", (0, 0)), None);
        assert_eq!(shift("type T\na\nb", "a\nb", (0, 0)), None);
        assert_eq!(shift("\n", "a\nb", (0, 0)), None);
        assert_eq!(shift("a", "b\na\n//# sourceMappingURL=data:,", (0, 0)), None);
    }
}
