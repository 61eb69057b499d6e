//! Applies one script's map: the file, position and name that each thing has in the source.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::disk::Disk;
use super::find::FoundMap;
use super::paths;
use crate::format::javascript::{Item, Kind, Outline, Outliner, Point};
use crate::format::script::Text;

pub struct Translation {
    pub found: FoundMap,
    sources: Vec<OnceLock<Option<Box<Source>>>>,
}

/// One of the map's sources.
struct Source {
    path: PathBuf,
    outline: OnceLock<Option<Outline>>,
}

/// A point in one of the map's sources.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub source: usize,
    pub file: &'a [u8],
    pub point: Point,
}

/// A translation, with what it needs to read sources.
#[derive(Clone, Copy)]
pub struct Translator<'a> {
    pub translation: &'a Translation,
    pub disk: &'a Disk,
    pub outliner: &'a Outliner,
}

impl Translation {
    pub fn new(found: FoundMap) -> Self {
        Self { sources: (0..found.map.source_count()).map(|_| OnceLock::new()).collect(), found }
    }
}

impl<'a> Translator<'a> {
    /// Takes a point as V8 gives it.
    pub fn origin(self, point: Point) -> Option<Origin<'a>> {
        let FoundMap { map, map_shift, .. } = &self.translation.found;
        let (source, point) = map.origin(map_shift.undo(point)?)?;
        self.in_source(source, point)
    }

    /// The same for the start of a function. A script's top level is that of its only source.
    pub fn origin_of_start(self, point: Point) -> Option<Origin<'a>> {
        if point != Point::default() {
            return self.origin(point);
        }
        if self.translation.sources.len() == 1 { self.in_source(0, point) } else { None }
    }

    fn in_source(self, source: usize, point: Point) -> Option<Origin<'a>> {
        Some(Origin { source, file: self.path(source)?.as_os_str().as_bytes(), point })
    }

    pub fn path(self, source: usize) -> Option<&'a Path> {
        Some(&self.source(source)?.path)
    }

    fn source(self, source: usize) -> Option<&'a Source> {
        let FoundMap { map, folders, .. } = &self.translation.found;
        let slot = self.translation.sources[source].get_or_init(|| {
            let path =
                paths::of_source(&map.source(source)?, map.content(source), folders, self.disk);
            Some(Box::new(Source { path, outline: OnceLock::new() }))
        });
        slot.as_deref()
    }

    pub fn outline(self, source: usize) -> Option<&'a Outline> {
        let Source { path, outline } = self.source(source)?;
        let outline = outline.get_or_init(|| {
            let bytes = match self.translation.found.map.content(source) {
                Some(content) => content.into(),
                None => self
                    .disk
                    .read(&self.disk.find(path).filter(|it| it.path.is_absolute())?)
                    .ok()?,
            };
            self.outliner.outline(Text::of_file(bytes).as_str()).ok()
        });
        outline.as_ref()
    }

    /// The original name of a function, which is that of its own identifier. The segment at its
    /// start is no guide, as that often has the name of a parameter.
    ///
    /// `name` is V8's, such as `a`, `get a` or `a.b`. `script` is the text that ran, if known.
    pub fn name(
        self,
        name: &str,
        start: Point,
        script: Option<(&Text, &Outline)>,
    ) -> Option<String> {
        let accessor = ["get ", "set "].into_iter().find(|it| name.starts_with(it)).unwrap_or("");
        let mut parts: Vec<_> = name[accessor.len()..].split('.').collect();
        let (last, owners) = parts.split_last_mut()?;
        let Some((text, outline)) = script else {
            *last = self.name_before(last, start)?;
            return Some(format!("{accessor}{}", parts.join(".")));
        };
        let item = item_at(outline, self.translation.found.text_shift.undo(start)?)?;
        let mut at = item.name_at.filter(|_| item.name == *last)?;
        *last = self.identifier(at).or_else(|| Some(&self.original_item(at)?.name)).unwrap_or(last);
        for owner in owners.iter_mut().rev() {
            let Some(before) = owner_before(owner, at, text) else { break };
            at = before;
            *owner = self.identifier(at).unwrap_or(owner);
        }
        Some(format!("{accessor}{}", parts.join(".")))
    }

    /// Without the text, only `function a(` and `a(` are certain.
    fn name_before(self, name: &str, start: Point) -> Option<&'a str> {
        let map = &self.translation.found.map;
        let length = name.encode_utf16().count() as u32;
        let at = Point { column: start.column.checked_sub(length)?, ..start };
        if map.around(at).1.is_some_and(|next| next.generated < start) {
            return None;
        }
        self.identifier(at).or_else(|| Some(&self.original_item(at)?.name))
    }

    /// The map's point for one of the text.
    fn in_map(self, at: Point) -> Option<Point> {
        let FoundMap { text_shift, map_shift, .. } = self.translation.found;
        map_shift.undo(text_shift.apply(at))
    }

    fn identifier(self, at: Point) -> Option<&'a str> {
        self.translation.found.map.name_at(self.in_map(at)?)
    }

    /// The function of the source whose name became the identifier at `at`.
    fn original_item(self, at: Point) -> Option<&'a Item> {
        let map = &self.translation.found.map;
        let (source, point) = map.origin(self.in_map(at).filter(|&at| map.has_segment_at(at))?)?;
        let outline = self.outline(source)?;
        let next = outline.items.partition_point(|item| item.start <= point);
        let around = [outline.innermost(point), Some(next)].into_iter().flatten();
        around.filter_map(|index| outline.items.get(index)).find(|item| item.name_at == Some(point))
    }
}

/// The item that V8 places at `point`. Its versions place a class's initialiser differently.
fn item_at(outline: &Outline, point: Point) -> Option<&Item> {
    let item = &outline.items[outline.innermost(point)?];
    (item.position == point || item.kind == Kind::Class).then_some(item)
}

/// Where `owner` stands, if `OWNER.` or `OWNER.prototype.` precedes `at`.
fn owner_before(owner: &str, at: Point, text: &Text) -> Option<Point> {
    let (before, _) = text.split_at(at)?;
    let dotted = before.strip_suffix('.')?;
    let rest = dotted.strip_suffix(".prototype").unwrap_or(dotted).strip_suffix(owner)?;
    let length = before[rest.len()..].encode_utf16().count() as u32;
    Some(Point { column: at.column.checked_sub(length)?, ..at })
}

/// The index of the function of a source that has this `name`, and whose start a map puts at
/// `point`. A segment can begin before the function does, and a coarse map has only its line.
pub fn original_function(outline: &Outline, point: Point, name: &[u8]) -> Option<usize> {
    let is_in_head = |item: &Item| point <= item.position;
    if let Some(index) = outline.innermost(point).filter(|&it| is_in_head(&outline.items[it])) {
        return Some(index);
    }
    let index = outline.items.partition_point(|item| item.start <= point);
    let next = outline.items.get(index)?;
    let own_name = name.rsplit(|byte| b". ".contains(byte)).next()?;
    let is_named = !own_name.is_empty() && next.name.as_bytes() == own_name;
    let is_alone = outline.items.get(index + 1).is_none_or(|it| it.start.line > point.line);
    (next.position.line == point.line && (is_named || is_alone && next.name.is_empty()))
        .then_some(index)
}
