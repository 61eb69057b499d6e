//! Map entries that are read but not yet written, and which of them have lost their memory.

use std::collections::VecDeque;

use rangemap::RangeMap;

use crate::util::intersection;

/// Room for a jump on any architecture.
const JUMP_BYTES: u64 = 20;

pub struct Pending {
    /// When the map last lacked it, as far as is known, and when it was seen.
    pub absent_at: u64,
    pub time: u64,
    pub start: u64,
    pub size: u64,
    pub name: Vec<u8>,
    /// Whether a later entry has taken any of its addresses.
    pub is_replaced: bool,
}

pub struct Queue {
    pub entries: VecDeque<Pending>,
    /// The number of the latest entry at each address.
    latest: RangeMap<u64, u64>,
    first_number: u64,
}

impl Queue {
    pub fn new() -> Self {
        Self { entries: VecDeque::new(), latest: RangeMap::new(), first_number: 0 }
    }

    pub fn push(&mut self, entry: Pending) {
        let number = self.first_number + self.entries.len() as u64;
        let range = entry.start..entry.start + entry.size;
        for (held, &older_number) in self.latest.overlapping(&range) {
            let Some(index) = older_number.checked_sub(self.first_number) else { continue };
            let older = &mut self.entries[index as usize];
            let taken = intersection(held, &range);
            // YJIT writes each block over the jump that ends the one before, which lives on.
            let is_continued = older_number + 1 == number
                && taken.start > older.start
                && taken.end == older.start + older.size
                && taken.end - taken.start <= JUMP_BYTES;
            if is_continued {
                older.size = taken.start - older.start;
            } else {
                older.is_replaced = true;
            }
        }
        self.latest.insert(range, number);
        self.entries.push_back(entry);
    }

    pub fn pop(&mut self) -> Option<Pending> {
        let entry = self.entries.pop_front()?;
        self.first_number += 1;
        if self.entries.is_empty() {
            self.latest = RangeMap::new();
        }
        Some(entry)
    }
}
