//! Chooses what kind of home each function gets, if any.

use rustc_hash::FxHashMap;

use crate::code::{Function, FunctionId};
use crate::elf::Layout;
use crate::listing::Kind;
use crate::options::Options;
use crate::sources::Sources;
use crate::timeline::Usage;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Nowhere,
    /// A file of its own.
    Single,
    /// A pack in which its address plays no part.
    Pack,
    /// A pack that keeps its members as far apart as they were at run time, for unwinding.
    Mirror,
    /// A move that is mapped from the copy made for its load, or for another move of that load.
    Shared,
}

pub struct Choice<'a> {
    functions: &'a [Function],
    usage: &'a Usage,
    homes: Vec<Home>,
    /// For a load whose own copy cannot be shared, the move that has one that can.
    stand_ins: FxHashMap<FunctionId, FunctionId>,
    pub moves_without_unwinding: u64,
}

impl<'a> Choice<'a> {
    pub fn new(sources: &'a Sources, usage: &'a Usage, options: &Options, layout: Layout) -> Self {
        let mut choice = Self {
            functions: &sources.functions,
            usage,
            homes: vec![Home::Nowhere; sources.functions.len()],
            stand_ins: FxHashMap::default(),
            moves_without_unwinding: 0,
        };
        let mut budget = CopyBudget::new(sources);
        for (id, function) in (0..).zip(&sources.functions) {
            let is_seen = usage.is_seen(id);
            if !sources.is_used(id) || (options.only_sampled && !is_seen) {
                continue;
            }
            let is_packed = options.pack || sources.listing(function).kind == Kind::PerfMap;
            let (loose, anchored) =
                if is_packed { (Home::Pack, Home::Mirror) } else { (Home::Single, Home::Single) };
            // Unwinding data is tied to one address, so a move in a stack needs its own copy.
            let needs_anchor = layout == Layout::Anchored && is_seen;
            if function.moved_from == 0 {
                choice.homes[id as usize] = if needs_anchor { anchored } else { loose };
            } else if needs_anchor && budget.spend(sources, function) {
                choice.homes[id as usize] = anchored;
            } else {
                choice.moves_without_unwinding += u64::from(needs_anchor);
                choice.share(id, loose);
            }
        }
        choice
    }

    fn share(&mut self, id: FunctionId, loose: Home) {
        let load = self.load_of(id);
        self.homes[id as usize] = Home::Shared;
        match self.homes[load as usize] {
            Home::Nowhere => self.homes[load as usize] = loose,
            // A mapping of a mirror at another distance would break unwinding for all its members.
            Home::Mirror if *self.stand_ins.entry(load).or_insert(id) == id => {
                self.homes[id as usize] = loose;
            }
            _ => {}
        }
    }

    fn load_of(&self, id: FunctionId) -> FunctionId {
        id - self.functions[id as usize].moved_from
    }

    pub fn home(&self, id: FunctionId) -> Home {
        self.homes[id as usize]
    }

    pub fn with_home(&self, wanted: Home) -> impl Iterator<Item = FunctionId> {
        (0..).zip(&self.homes).filter(move |(_, home)| **home == wanted).map(|(id, _)| id)
    }

    pub fn singles(&self) -> impl Iterator<Item = FunctionId> {
        self.with_home(Home::Single)
    }

    /// Each function without a copy of its own, and the function whose copy it uses.
    pub fn sharers(&self) -> impl Iterator<Item = (FunctionId, FunctionId)> {
        self.with_home(Home::Shared).map(|id| {
            let load = self.load_of(id);
            (id, self.stand_ins.get(&load).copied().unwrap_or(load))
        })
    }

    /// The functions that are both written and seen.
    pub fn seen(&self) -> impl Iterator<Item = FunctionId> {
        (0..self.homes.len() as FunctionId)
            .filter(|&id| self.home(id) != Home::Nowhere && self.usage.is_seen(id))
    }
}

/// A move record is 64 bytes, and must not be able to make us copy a gigabyte each time.
struct CopyBudget {
    bytes_left: u64,
}

impl CopyBudget {
    fn new(sources: &Sources) -> Self {
        let sizes = sources.sources.iter().map(|source| source.listing.file.len() as u64);
        Self { bytes_left: (256 << 20) + 4 * sizes.sum::<u64>() }
    }

    fn spend(&mut self, sources: &Sources, function: &Function) -> bool {
        // Finding the cost is itself work, so the first refusal is final.
        if self.bytes_left == 0 {
            return false;
        }
        let listing = sources.listing(function);
        let lines = listing.lines(function);
        let cost = listing.code(function).map_or(0, <[u8]>::len)
            + function.name_len as usize
            + 16 * lines.rows.len()
            + lines.files.iter().map(Vec::len).sum::<usize>()
            + listing.frames(function).iter().map(|frame| frame.fde.byte_len()).sum::<usize>();
        self.bytes_left = self.bytes_left.saturating_sub(cost as u64);
        self.bytes_left != 0
    }
}
