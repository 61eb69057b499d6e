//! Reads a source map (ECMA-426), in at most ten times its size of memory.
//!
//! The `sourcemap` crate takes forty times for a contrived map, and checks neither the digits nor
//! the length of a number, so the mappings are decoded here.

use std::borrow::Cow;
use std::fmt;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::format::javascript::Point;
use crate::util::limits;

const NONE: u32 = u32::MAX;

/// The origin of a script's text from `generated` up to the next segment of that line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub generated: Point,
    /// Indexes into the sources and the names, or [`NONE`].
    source: u32,
    name: u32,
    original: Point,
}

#[derive(Default)]
pub struct Map {
    /// In the order of the script.
    pub segments: Vec<Segment>,
    sources: Strings,
    /// The text of each source, or nothing.
    contents: Strings,
    /// Each `sourceRoot`, with the first source that it is for.
    roots: Vec<(usize, String)>,
    names: Strings,
    /// Whether text lies as far from the start of its segment in the source as in the script.
    keeps_columns: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Damaged(String),
    OverLimit,
}

impl Map {
    pub fn decode(json: &[u8]) -> Result<Self, Refusal> {
        let json = json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json);
        // Servers may put a line before the map, so that it cannot be run as a script.
        let first_line = json.starts_with(b")]}").then(|| memchr::memchr(b'\n', json)).flatten();
        let json = &json[first_line.unwrap_or(0)..];
        let written: Written = serde_json::from_slice(json).map_err(|error| {
            let what = if error.is_data() {
                "lacks a field or has one of the wrong type"
            } else {
                "is not valid JSON"
            };
            damaged(&format!("{what} at line {}, column {}", error.line(), error.column()))
        })?;
        let count = written.most_segments();
        if count * size_of::<Segment>() > 6 * json.len() + (1 << 20) {
            return Err(Refusal::OverLimit);
        }
        let mut map = Self { segments: Vec::with_capacity(count), ..Self::default() };
        map.add(written, Point::default())?;
        map.segments.sort_unstable();
        Ok(map)
    }

    /// A map for a script that has lines of `source` unchanged. It takes their two numbers.
    pub fn of_lines(source: &str, lines: impl Iterator<Item = (u32, u32)>) -> Self {
        let mut map = Self { keeps_columns: true, ..Self::default() };
        map.sources.push(source);
        map.segments.extend(lines.map(|(generated, original)| Segment {
            generated: Point { line: generated, column: 0 },
            source: 0,
            name: NONE,
            original: Point { line: original, column: 0 },
        }));
        map
    }

    fn add(&mut self, written: Written, start: Point) -> Result<(), Refusal> {
        if written.hermes_scopes.is_some() {
            return Err(damaged("is for Hermes, and not for V8"));
        }
        if let Some(sections) = written.sections {
            for Section { offset: Offset { line, column }, map } in sections {
                self.add(*map, in_section(Point { line, column }, start)?)?;
            }
            return Ok(());
        }
        let mappings = written.mappings.as_ref().ok_or_else(|| damaged("has no mappings"))?;
        let (first_source, first_name) = (self.sources.len(), self.names.len());
        let contents = written.sources_content.unwrap_or_default();
        let sources = written.sources.unwrap_or_default();
        if first_source + sources.len() > limits::SOURCES_PER_MAP {
            return Err(Refusal::OverLimit);
        }
        for (at, source) in sources.iter().enumerate() {
            self.sources.push(source);
            self.contents.push(contents.get(at).unwrap_or_default());
        }
        for name in written.names.unwrap_or_default().iter() {
            self.names.push(name);
        }
        self.roots.push((first_source, written.source_root.unwrap_or_default()));
        self.add_segments(&mappings.0, start, first_source, first_name)
    }

    fn add_segments(
        &mut self,
        mappings: &str,
        start: Point,
        first_source: usize,
        first_name: usize,
    ) -> Result<(), Refusal> {
        let unsound = || damaged("has damaged mappings");
        // The column, the source, its line and column, and the name. Each is written as a change.
        let mut fields = [0; 5];
        for (text, line) in mappings.split(';').zip(0..) {
            fields[0] = 0;
            for segment in text.split(',').filter(|segment| !segment.is_empty()) {
                let count = add_numbers(segment.as_bytes(), &mut fields).ok_or_else(unsound)?;
                let column = u32::try_from(fields[0]).map_err(|_| unsound())?;
                let generated = in_section(Point { line, column }, start)?;
                let mut segment = Segment { generated, source: NONE, name: NONE, original: start };
                if count >= 4 {
                    let source =
                        index(fields[1], first_source, &self.sources).ok_or_else(unsound)?;
                    if let [Ok(line @ 0..), Ok(column @ 0..)] =
                        [2, 3].map(|at| i32::try_from(fields[at]))
                    {
                        segment.source = source;
                        segment.original = Point { line: line as u32, column: column as u32 };
                    }
                }
                if count == 5 {
                    segment.name = index(fields[4], first_name, &self.names).ok_or_else(unsound)?;
                }
                // Of the segments at one place, the last counts.
                self.segments.pop_if(|last| last.generated == generated);
                self.segments.push(segment);
            }
        }
        Ok(())
    }

    pub fn source_count(&self) -> usize {
        self.sources.len()
    }

    /// The URL of a source, after any `sourceRoot`.
    pub fn source(&self, source: usize) -> Option<Cow<'_, str>> {
        let name = self.sources.get(source).filter(|name| is_fit_for_a_name(name))?;
        let roots = &self.roots[..self.roots.partition_point(|&(first, _)| first <= source)];
        let root = roots.last().map_or("", |(_, root)| root);
        if !is_fit_for_a_name(root) || name.starts_with('/') || name.contains("://") {
            return Some(name.into());
        }
        Some(format!("{}/{name}", root.strip_suffix('/').unwrap_or(root)).into())
    }

    pub fn content(&self, source: usize) -> Option<&str> {
        self.contents.get(source).filter(|content| !content.is_empty())
    }

    /// The segments of the line of `point`, split after the one that holds it.
    pub fn around(&self, point: Point) -> (Option<&Segment>, Option<&Segment>) {
        let (before, after) =
            self.segments.split_at(self.segments.partition_point(|it| it.generated <= point));
        let is_on_line = |segment: &&Segment| segment.generated.line == point.line;
        (before.last().filter(is_on_line), after.first().filter(is_on_line))
    }

    /// The index of the source that the text at `point` is from, and where in it.
    pub fn origin(&self, point: Point) -> Option<(usize, Point)> {
        let segment = self.around(point).0.filter(|segment| segment.source != NONE)?;
        let column = if self.keeps_columns { point.column } else { segment.original.column };
        Some((segment.source as usize, Point { column, ..segment.original }))
    }

    pub fn has_segment_at(&self, point: Point) -> bool {
        self.around(point).0.is_some_and(|segment| segment.generated == point)
    }

    /// The original name of the identifier that starts at `point`.
    pub fn name_at(&self, point: Point) -> Option<&str> {
        let segment = self.around(point).0.filter(|segment| segment.generated == point)?;
        self.names.get(segment.name as usize).filter(|name| is_fit_for_a_name(name))
    }
}

fn is_fit_for_a_name(text: &str) -> bool {
    (1..=limits::FILE_NAME_BYTES).contains(&text.len())
}

fn damaged(cause: &str) -> Refusal {
    Refusal::Damaged(cause.to_owned())
}

/// Where `point` lies in the script, if it counts from the `start` of a section.
fn in_section(point: Point, start: Point) -> Result<Point, Refusal> {
    let indent = if point.line == 0 { start.column } else { 0 };
    let placed = point.line.checked_add(start.line).zip(point.column.checked_add(indent));
    placed.map(Point::from).ok_or_else(|| damaged("has a false offset"))
}

/// The index of a section's entry `number` in the whole `list`, where its entries begin at `first`.
fn index(number: i64, first: usize, list: &Strings) -> Option<u32> {
    let index = usize::try_from(number).ok()?.checked_add(first)?;
    (index < list.len()).then_some(index as u32)
}

/// Adds the Base64 VLQ numbers of one segment to `fields`, and tells how many it has.
fn add_numbers(segment: &[u8], fields: &mut [i64; 5]) -> Option<usize> {
    let (mut count, mut value, mut shift) = (0, 0, 0);
    for &byte in segment {
        let digit = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            _ => return None,
        };
        value |= i64::from(digit & 31) << shift;
        shift += 5;
        if digit < 32 {
            *fields.get_mut(count)? += if value & 1 == 1 { -(value >> 1) } else { value >> 1 };
            (count, value, shift) = (count + 1, 0, 0);
        } else if shift > 30 {
            return None;
        }
    }
    (shift == 0 && matches!(count, 1 | 4 | 5)).then_some(count)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written<'json> {
    #[serde(borrow)]
    mappings: Option<Borrowed<'json>>,
    source_root: Option<String>,
    sources: Option<Strings>,
    sources_content: Option<Strings>,
    names: Option<Strings>,
    sections: Option<Vec<Section<'json>>>,
    #[serde(rename = "x_facebook_sources")]
    hermes_scopes: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Borrowed<'json>(#[serde(borrow)] Cow<'json, str>);

#[derive(Deserialize)]
struct Section<'json> {
    offset: Offset,
    #[serde(borrow)]
    map: Box<Written<'json>>,
}

#[derive(Deserialize)]
struct Offset {
    line: u32,
    column: u32,
}

impl Written<'_> {
    fn most_segments(&self) -> usize {
        let mappings = self.mappings.as_ref().map_or("", |mappings| &mappings.0);
        let own = mappings.split([',', ';']).filter(|segment| !segment.is_empty()).count();
        own + self.sections.iter().flatten().map(|it| it.map.most_segments()).sum::<usize>()
    }
}

/// A list in one buffer, as a `String` for each would take eight times the JSON of empty ones.
#[derive(Default)]
struct Strings {
    text: String,
    ends: Vec<u32>,
}

impl Strings {
    fn push(&mut self, item: &str) {
        self.text.push_str(item);
        self.ends.push(self.text.len() as u32);
    }

    fn len(&self) -> usize {
        self.ends.len()
    }

    fn get(&self, index: usize) -> Option<&str> {
        let end = *self.ends.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Some(&self.text[start as usize..end as usize])
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).filter_map(|index| self.get(index))
    }
}

impl<'json> Deserialize<'json> for Strings {
    fn deserialize<D: Deserializer<'json>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'json> Visitor<'json> for Strings {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list of strings")
    }

    fn visit_seq<A: SeqAccess<'json>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(item) = list.next_element::<Option<Borrowed>>()? {
            self.push(item.as_ref().map_or("", |item| &item.0));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(map: &Map, line: u32, column: u32) -> Option<String> {
        let (source, original) = map.origin(Point { line, column })?;
        Some(format!("{}:{}:{}", map.source(source)?, original.line, original.column))
    }

    #[test]
    fn a_segment_ends_with_its_line() {
        let json = br#"{"sources": ["a.ts"], "names": ["n"], "mappings": "EAAA,IACEA,E;;"}"#;
        let map = Map::decode(json).unwrap();
        assert_eq!(origin(&map, 0, 1), None);
        assert_eq!(origin(&map, 0, 5).unwrap(), "a.ts:0:0");
        assert_eq!(origin(&map, 0, 7).unwrap(), "a.ts:1:2");
        assert_eq!(origin(&map, 0, 8), None);
        assert_eq!(origin(&map, 1, 7), None);
        assert_eq!(map.name_at(Point { line: 0, column: 6 }), Some("n"));
        assert_eq!(map.name_at(Point { line: 0, column: 7 }), None);
    }

    #[test]
    fn sections_keep_their_own_sources() {
        let json = br#"{"sections": [
            {"offset": {"line": 0, "column": 0},
             "map": {"sourceRoot": "r", "sources": ["a"], "mappings": "AAAA,E"}},
            {"offset": {"line": 0, "column": 9}, "map": {"sources": ["b"], "mappings": "AACA;AACA"}}]}"#;
        let map = Map::decode(json).unwrap();
        assert_eq!(origin(&map, 0, 1).unwrap(), "r/a:0:0");
        assert_eq!(origin(&map, 0, 8), None);
        assert_eq!(origin(&map, 0, 9).unwrap(), "b:1:0");
        assert_eq!(origin(&map, 1, 0).unwrap(), "b:2:0");
    }

    #[test]
    fn numbers_that_would_overflow_are_damage() {
        let plain = |mappings: &str| format!(r#"{{"sources": ["a"], "mappings": "{mappings}"}}"#);
        let section = |offset: &str| {
            format!(r#"{{"sections": [{{"offset": {offset}, "map": {}}}]}}"#, plain("CAAA;AAAA"))
        };
        for json in [
            plain("////////////P"),
            plain("AA!A"),
            plain("ACAA"),
            plain("AAAAAA"),
            section(r#"{"line": 4294967295, "column": 0}"#),
            section(r#"{"line": 0, "column": 4294967295}"#),
        ] {
            assert!(matches!(Map::decode(json.as_bytes()), Err(Refusal::Damaged(_))), "{json}");
        }
        assert_eq!(origin(&Map::decode(plain("AADA").as_bytes()).unwrap(), 0, 0), None);
    }

    #[test]
    fn segments_that_would_take_many_times_their_text_are_over_the_limit() {
        let json = format!(r#"{{"sources": [], "mappings": "{}"}}"#, "C,".repeat(100_000));
        assert_eq!(Map::decode(json.as_bytes()).err(), Some(Refusal::OverLimit));
    }
}
