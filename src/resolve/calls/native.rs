//! The symbols of the native functions that JIT code calls.
//!
//! A runtime's binary has up to 200,000 symbols, of which a few are wanted. So its tables are read
//! through once, and neither sorted nor kept.

use std::collections::BTreeMap;

use object::{Object, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

use super::callee::Callee;
use crate::model::MappedFileId;
use crate::read::binaries::Binaries;

/// Beyond the longest real function. A symbol that claims more names only its first byte.
const MOST_SYMBOL_BYTES: u64 = 1 << 20;
/// Few calls go past a function's start, and this bounds the work for one symbol.
const MOST_TARGETS_PER_SYMBOL: usize = 64;
const MOST_NAME_BYTES: usize = 4096;

/// By binary and linked address.
pub struct NativeNames(FxHashMap<MappedFileId, BTreeMap<u64, Option<Symbol>>>);

struct Symbol {
    name: Box<[u8]>,
    /// Of the target in it.
    offset: u32,
    rank: Rank,
}

/// Of several symbols over one address the least is taken: the innermost, and then the one that
/// perf's `choose_best_symbol` would show.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    offset: u64,
    has_no_size: bool,
    is_weak: bool,
    is_local: bool,
    underscores: usize,
}

impl NativeNames {
    pub fn find(binaries: &Binaries, callees: impl Iterator<Item = Callee>) -> Self {
        let mut files: FxHashMap<_, BTreeMap<_, _>> = FxHashMap::default();
        for callee in callees {
            if let Callee::Native { file, address } = callee {
                files.entry(file).or_default().insert(address, None);
            }
        }
        for (&file, targets) in &mut files {
            if let Some(binary) = binaries.get(file) {
                read_symbols(&binary.file, targets);
            }
            if targets.values().any(Option::is_none)
                && let Some(debug_file) = binaries.debug_file(file)
            {
                read_symbols(&debug_file, targets);
            }
        }
        Self(files)
    }

    /// The function at `address`, and how far into it that lies.
    pub fn get(&self, file: MappedFileId, address: u64) -> Option<(&[u8], u32)> {
        let symbol = self.0.get(&file)?.get(&address)?.as_ref()?;
        Some((&symbol.name, symbol.offset))
    }
}

fn read_symbols(elf: &[u8], targets: &mut BTreeMap<u64, Option<Symbol>>) {
    let Ok(elf) = object::File::parse(elf) else { return };
    for symbol in elf.symbols().chain(elf.dynamic_symbols()) {
        if symbol.kind() != SymbolKind::Text || symbol.section_index().is_none() {
            continue;
        }
        let start = symbol.address();
        let size = if symbol.size() > MOST_SYMBOL_BYTES { 1 } else { symbol.size().max(1) };
        let inside = targets.range_mut(start..start.saturating_add(size));
        for (&address, best) in inside.take(MOST_TARGETS_PER_SYMBOL) {
            let Some(name) = printable_name(&symbol) else { break };
            let rank = Rank {
                offset: address - start,
                has_no_size: symbol.size() == 0,
                is_weak: symbol.is_weak(),
                is_local: symbol.is_local(),
                underscores: name.iter().take_while(|&&byte| byte == b'_').count(),
            };
            if best.as_ref().is_none_or(|best| rank < best.rank) {
                *best = Some(Symbol { name: name.into(), offset: rank.offset as u32, rank });
            }
        }
    }
}

fn printable_name<'data>(symbol: &impl ObjectSymbol<'data>) -> Option<&'data [u8]> {
    let name = symbol.name().ok()?;
    let is_fit = (1..=MOST_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
    is_fit.then_some(name.as_bytes())
}
