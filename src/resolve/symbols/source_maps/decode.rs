//! Reads a source map, after making sure that it is safe to decode.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use sourcemap::DecodedMap;

use crate::util::limits;

const FOR_HERMES: &str = "is for Hermes, and not for V8";

/// A line and column. Both count from 0, as a map's do, and columns count UTF-16 units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Point {
    pub line: u32,
    pub column: u32,
}

impl Point {
    /// From V8's line and column, which count from 1.
    pub fn of(line: u32, column: u32) -> Option<Self> {
        Some(Self { line: line.checked_sub(1)?, column: column.checked_sub(1)? })
    }

    /// Where this lies once so many `columns` are taken from the start of the script.
    pub fn without_first(self, columns: u32) -> Self {
        let shift = if self.line == 0 { columns } else { 0 };
        Self { column: self.column.saturating_sub(shift), ..self }
    }

    /// Where this lies in the script, if it counts from the start of a section.
    fn after(self, section: Self) -> Option<Self> {
        let indent = if self.line == 0 { section.column } else { 0 };
        let line = self.line.checked_add(section.line)?;
        Some(Self { line, column: self.column.checked_add(indent)? })
    }
}

/// The origin of a script's text from `generated` up to the next segment of that line.
#[derive(Clone, Copy)]
pub struct Segment {
    pub generated: Point,
    pub original: Point,
    /// Indexes into the sources and the names, or past their ends.
    source: u32,
    name: u32,
}

#[derive(Default)]
pub struct Map {
    /// In the order of the script.
    pub segments: Vec<Segment>,
    pub sources: Vec<Box<str>>,
    names: Vec<Box<str>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Damaged(String),
    OverLimit,
}

const MISSHAPEN: &str = "lacks a field or has one of the wrong type";

impl Map {
    pub fn decode(json: &[u8]) -> Result<Self, Refusal> {
        let json = json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json);
        // Servers may put a line before the map, so that it cannot be run as a script.
        let first_line = json.starts_with(b")]}").then(|| memchr::memchr(b'\n', json)).flatten();
        let json = &json[first_line.unwrap_or(0)..];
        let outline: Outline = serde_json::from_slice(json).map_err(|error| {
            let what = if error.is_data() { MISSHAPEN } else { "is not valid JSON" };
            Refusal::Damaged(format!("{what} at line {}, column {}", error.line(), error.column()))
        })?;
        if outline.items()? > limits::SOURCE_MAP_ITEMS {
            return Err(Refusal::OverLimit);
        }
        let decoded = sourcemap::decode_slice(json).map_err(|error| match error {
            // That message would quote the file.
            sourcemap::Error::BadJson(_) => damaged(MISSHAPEN),
            _ => Refusal::Damaged(format!("has damaged mappings ({error})")),
        })?;
        let mut map = Self::default();
        map.add(&decoded, Point::default())?;
        map.segments.sort_by_key(|segment| segment.generated);
        Ok(map)
    }

    fn add(&mut self, decoded: &DecodedMap, start: Point) -> Result<(), Refusal> {
        let placed = |point: Point| point.after(start).ok_or_else(|| damaged("has a false offset"));
        let part = match decoded {
            DecodedMap::Regular(part) => part,
            DecodedMap::Hermes(_) => return Err(damaged(FOR_HERMES)),
            DecodedMap::Index(index) => {
                return index.sections().try_for_each(|section| {
                    let (line, column) = section.get_offset();
                    let part = section.get_sourcemap();
                    let part = part.ok_or_else(|| damaged("has a section without a map"))?;
                    self.add(part, placed(Point { line, column })?)
                });
            }
        };
        let first_source = self.sources.len() as u32;
        let first_name = self.names.len() as u32;
        self.sources.extend(part.sources().map(Box::from));
        self.names.extend(part.names().map(Box::from));
        for token in part.tokens().map(|token| token.get_raw_token()) {
            self.segments.push(Segment {
                generated: placed(Point { line: token.dst_line, column: token.dst_col })?,
                original: Point { line: token.src_line, column: token.src_col },
                source: token.src_id.saturating_add(first_source),
                name: token.name_id.saturating_add(first_name),
            });
        }
        Ok(())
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
        let segment = self.around(point).0?;
        let source = segment.source as usize;
        let is_named = |name: &str| (1..=limits::FILE_NAME_BYTES).contains(&name.len());
        // A line that has run below zero comes out as a very high one.
        let is_sane = i32::try_from(segment.original.line | segment.original.column).is_ok();
        (is_named(self.sources.get(source)?) && is_sane).then_some((source, segment.original))
    }

    /// The original name of the identifier that starts at `point`.
    pub fn name_at(&self, point: Point) -> Option<&str> {
        let segment = self.around(point).0.filter(|segment| segment.generated == point)?;
        let name = self.names.get(segment.name as usize)?;
        (1..=limits::FILE_NAME_BYTES).contains(&name.len()).then_some(name)
    }
}

fn damaged(cause: &str) -> Refusal {
    Refusal::Damaged(cause.to_owned())
}

/// What decides how much memory the `sourcemap` crate takes for a map, and whether it can overflow.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outline<'json> {
    #[serde(borrow)]
    mappings: Option<Cow<'json, str>>,
    source_root: Option<String>,
    sources: Option<Vec<IgnoredAny>>,
    sources_content: Option<Vec<IgnoredAny>>,
    names: Option<Vec<IgnoredAny>>,
    sections: Option<Vec<Section<'json>>>,
    #[serde(rename = "x_facebook_sources")]
    hermes_scopes: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Section<'json> {
    #[serde(borrow)]
    map: Box<Outline<'json>>,
}

impl Outline<'_> {
    /// How many segments, names and sources there are. A long root makes each source count more.
    fn items(&self) -> Result<usize, Refusal> {
        const BYTES_PER_ITEM: usize = 32;
        if self.hermes_scopes.is_some() {
            return Err(damaged(FOR_HERMES));
        }
        let len = |list: &Option<Vec<IgnoredAny>>| list.as_ref().map_or(0, Vec::len);
        let root = self.source_root.as_ref().map_or(0, String::len);
        let sources = len(&self.sources).saturating_mul(1 + root / BYTES_PER_ITEM);
        let mut items = sources.saturating_add(len(&self.sources_content) + len(&self.names));
        match (&self.sections, &self.mappings) {
            (Some(sections), _) => {
                for section in sections {
                    items = items.saturating_add(section.map.items()?);
                }
            }
            (None, Some(mappings)) => items = items.saturating_add(count_segments(mappings)?),
            (None, None) => return Err(damaged("has no mappings")),
        }
        Ok(items)
    }
}

/// Also checks the digits, which the crate does not: it would take any byte, and any length.
fn count_segments(mappings: &str) -> Result<usize, Refusal> {
    /// Five numbers of 32 bits and a sign.
    const LONGEST_SEGMENT: usize = 5 * DIGITS_PER_NUMBER;
    const DIGITS_PER_NUMBER: usize = 7;
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    let is_last_digit = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'a'..=b'f');
    let is_sound = |segment: &[u8]| {
        segment.len() <= LONGEST_SEGMENT
            && segment.iter().all(|&byte| is_digit(byte))
            && segment.split(is_last_digit).all(|others| others.len() < DIGITS_PER_NUMBER)
    };
    let mut segments = mappings.as_bytes().split(|byte| matches!(byte, b',' | b';'));
    let count = segments.try_fold(0, |count, segment| is_sound(segment).then_some(count + 1));
    count.ok_or_else(|| damaged("has damaged mappings"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(map: &Map, line: u32, column: u32) -> Option<(&str, u32, u32)> {
        let (source, original) = map.origin(Point { line, column })?;
        Some((&map.sources[source], original.line, original.column))
    }

    #[test]
    fn a_segment_ends_with_its_line() {
        let json = br#"{"sources": ["a.ts"], "names": ["n"], "mappings": "EAAA,IACEA,E;;"}"#;
        let map = Map::decode(json).unwrap();
        assert_eq!(origin(&map, 0, 1), None);
        assert_eq!(origin(&map, 0, 5), Some(("a.ts", 0, 0)));
        assert_eq!(origin(&map, 0, 7), Some(("a.ts", 1, 2)));
        assert_eq!(origin(&map, 0, 8), None);
        assert_eq!(origin(&map, 1, 7), None);
        assert_eq!(map.name_at(Point { line: 0, column: 6 }), Some("n"));
        assert_eq!(map.name_at(Point { line: 0, column: 7 }), None);
    }

    #[test]
    fn sections_keep_their_own_sources() {
        let json = br#"{"sections": [
            {"offset": {"line": 0, "column": 0}, "map": {"sources": ["a"], "mappings": "AAAA,E"}},
            {"offset": {"line": 0, "column": 9}, "map": {"sources": ["b"], "mappings": "AACA;AACA"}}]}"#;
        let map = Map::decode(json).unwrap();
        assert_eq!(origin(&map, 0, 1), Some(("a", 0, 0)));
        assert_eq!(origin(&map, 0, 8), None);
        assert_eq!(origin(&map, 0, 9), Some(("b", 1, 0)));
        assert_eq!(origin(&map, 1, 0), Some(("b", 2, 0)));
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
            section(r#"{"line": 4294967295, "column": 0}"#),
            section(r#"{"line": 0, "column": 4294967295}"#),
        ] {
            assert!(matches!(Map::decode(json.as_bytes()), Err(Refusal::Damaged(_))), "{json}");
        }
        assert_eq!(origin(&Map::decode(plain("AADA").as_bytes()).unwrap(), 0, 0), None);
    }

    #[test]
    fn a_root_that_would_be_copied_too_often_is_over_the_limit() {
        let root = "r".repeat(100_000);
        let sources = vec![r#""a""#; 10_000].join(",");
        let json = format!(r#"{{"sourceRoot": "{root}", "sources": [{sources}], "mappings": ""}}"#);
        assert_eq!(Map::decode(json.as_bytes()).err(), Some(Refusal::OverLimit));
    }
}
