//! Recognises a program that copies its own text into anonymous memory, to get huge pages.
//!
//! Anonymous memory where a library was is not taken for that, since a library can be closed. The
//! executable cannot.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Backing, Mapping, Processes, is_dump_name};
use crate::model::{ImageId, MappedFileId, Moment, Pid};
use crate::util::intersection;

/// Part of a file that perf takes for anonymous memory from `moment` on.
pub struct MovedText {
    pub image: ImageId,
    pub pid: Pid,
    pub moment: Moment,
    pub range: Range<u64>,
    pub file: MappedFileId,
    pub offset: u64,
}

/// The segments of code that a fork tree's executable was loaded with. A runtime can map parts of it
/// again later, and those it can unmap.
#[derive(Default)]
struct Text {
    segments: Vec<Mapping>,
    is_complete: bool,
}

#[derive(Default)]
pub(super) struct TextMoves {
    texts: FxHashMap<ImageId, Text>,
    /// By their image and start, so that one that an earlier injection undid can be dropped.
    moves: FxHashMap<(ImageId, u64), Vec<MovedText>>,
}

impl Text {
    /// The kernel maps the executable first, from its lowest segment up.
    fn add(&mut self, mapping: &Mapping, name: &[u8]) {
        const MOST_SEGMENTS: usize = 16;
        let belongs = match self.segments.last() {
            Some(last) => last.backing == mapping.backing && last.range.end <= mapping.range.start,
            None => memchr::memmem::find(name, b".so").is_none() && !name.starts_with(b"["),
        };
        self.is_complete |= !belongs || self.segments.len() == MOST_SEGMENTS;
        if !self.is_complete {
            self.segments.push(mapping.clone());
        }
    }
}

impl TextMoves {
    /// Adds `mapping` to a process image, with any moved text in it as the file's.
    pub fn add_mapping(&mut self, all: &mut Processes, id: ImageId, mapping: Mapping) {
        let image = &mut all.images[id];
        let file = match mapping.backing {
            Backing::File(file) => file,
            Backing::Anonymous => return self.add_anonymous(all, id, mapping),
            Backing::Injected(_) => return image.memory.push(mapping),
        };
        let name = all.files[file].name();
        if mapping.is_executable && !is_dump_name(name) && image.parent.is_none() {
            let text = self.texts.entry(id).or_default();
            text.add(&mapping, name);
            image.executable = text.segments.first().and_then(Mapping::file);
        }
        if let Some(moves) = self.moves.get_mut(&(id, mapping.range.start)) {
            moves.pop_if(|moved| {
                moved.range == mapping.range && moved.moment.time == mapping.moment.time
            });
        }
        let gap = image
            .memory
            .mappings()
            .last_chunk()
            .and_then(|[head, gap]| gap_in_text(head, gap, &mapping));
        if let Some(gap) = gap {
            image.memory.pop();
            self.restore(all, id, gap);
        }
        all.images[id].memory.push(mapping);
    }

    fn add_anonymous(&mut self, all: &mut Processes, id: ImageId, whole: Mapping) {
        let segments =
            self.texts.get(&all.images[id].fork_tree).into_iter().flat_map(|text| &text.segments);
        let parts: Vec<Mapping> =
            segments.filter_map(|segment| covered_part(segment, &whole)).collect();
        let keep = |all: &mut Processes, range: Range<u64>| {
            if !range.is_empty() {
                let offset = whole.offset_of(range.start);
                all.images[id].memory.push(Mapping { range, offset, ..whole.clone() });
            }
        };
        let mut start = whole.range.start;
        for part in parts {
            keep(all, start..part.range.start);
            start = part.range.end;
            self.restore(all, id, part);
        }
        keep(all, start..whole.range.end);
    }

    fn restore(&mut self, all: &mut Processes, image: ImageId, text: Mapping) {
        if let Some(file) = text.file() {
            let Mapping { moment, offset, .. } = text;
            let moved = MovedText {
                image,
                pid: all.images[image].pid,
                moment,
                range: text.range.clone(),
                file,
                offset,
            };
            self.moves.entry((image, text.range.start)).or_default().push(moved);
        }
        all.images[image].memory.push(text);
    }

    pub fn finish(self) -> Vec<MovedText> {
        self.moves.into_values().flatten().collect()
    }
}

/// The part of `text` that `over` hides, as of the moment of `over`.
fn covered_part(text: &Mapping, over: &Mapping) -> Option<Mapping> {
    let range = intersection(&text.range, &over.range);
    let offset = text.offset_of(range.start);
    (over.is_jit_memory() && !range.is_empty()).then(|| Mapping {
        moment: over.moment,
        range,
        offset,
        ..text.clone()
    })
}

/// After an attach, moved text shows as anonymous memory that just fills a gap in one file's.
fn gap_in_text(head: &Mapping, gap: &Mapping, tail: &Mapping) -> Option<Mapping> {
    let is_one_text = head.backing == tail.backing
        && head.is_executable
        && head.offset_of(tail.range.start) == tail.offset;
    let fills_gap = gap.range == (head.range.end..tail.range.start);
    if !is_one_text || !fills_gap || !tail.predates_recording() {
        return None;
    }
    let whole = Mapping { range: head.range.start..tail.range.end, ..head.clone() };
    covered_part(&whole, gap)
}
