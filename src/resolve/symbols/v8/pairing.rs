//! Finds the entry of V8's log for each load of its dump.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;

use crate::model::Function;
use crate::read::jit_file::JitFile;
use crate::read::v8_log::{Logs, V8Log};
use crate::resolve::symbols::table::Summary;
use crate::runtime::v8::{self, CodeName};

/// A log, and an index into its code.
#[derive(Clone, Copy)]
pub struct Entry {
    pub log: u32,
    pub code: u32,
}

#[derive(Default)]
pub struct Paired {
    /// By the offset of the load's name, which its moves share.
    pub entries: FxHashMap<u64, Entry>,
    /// The logs that are of the dump's run, with their numbers.
    pub logs: Vec<(u32, Arc<V8Log>)>,
}

impl Paired {
    /// The tables of the code that the logs lack. If any of that is optimised, it may have inlined
    /// any function, and all tables are needed.
    pub fn tables_to_infer_from<'a>(
        &self,
        file: &JitFile,
        functions: &[Function],
        tables: &'a [Summary],
    ) -> Vec<&'a Summary> {
        let mut unlogged = Vec::new();
        for table in tables {
            let function = &functions[table.function as usize];
            if self.entries.contains_key(&function.name_at) {
                continue;
            }
            if CodeName::parse(file.raw_name(function)).is_some_and(|name| name.tier.is_optimised())
            {
                return tables.iter().collect();
            }
            unlogged.push(table);
        }
        unlogged
    }
}

/// What a load and its entry agree in: the address, the size and the function's line and column.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a>(u64, u32, &'a [u8]);

impl<'a> Key<'a> {
    fn new(start: u64, size: u32, label: &'a [u8]) -> Self {
        let position = memchr::memrchr_iter(b':', label).nth(1).unwrap_or(0);
        Self(start, size, &label[position..])
    }
}

/// The loads with one key, and its entries. There is seldom more than one of each.
#[derive(Default)]
struct Alike {
    loads: Vec<u64>,
    entries: Vec<Entry>,
}

/// `candidates` are indexes into `logs`.
pub fn pair(file: &JitFile, functions: &[Function], logs: &Logs, candidates: &[u32]) -> Paired {
    let mut pairs = Paired::default();
    if candidates.is_empty() {
        return pairs;
    }
    let mut by_key = FxHashMap::<Key, Alike>::default();
    for load in functions.iter().filter(|function| function.is_load()) {
        if let Some(name) = CodeName::parse(file.raw_name(load)) {
            let key = Key::new(load.start, load.size, name.label);
            by_key.entry(key).or_default().loads.push(load.name_at);
        }
    }
    for &number in candidates {
        let log = &logs.all[number as usize];
        if is_of_another_run(log, file, &by_key) {
            continue;
        }
        pairs.logs.push((number, log.clone()));
        for (code, index) in log.code.iter().zip(0..) {
            let key = Key::new(code.start, code.size, log.written_label(code));
            if let Some(alike) = by_key.get_mut(&key) {
                alike.entries.push(Entry { log: number, code: index });
            }
        }
    }
    // If either file has a gap, or two threads made such code, the order does not tell which is which.
    for Alike { loads, entries } in by_key.into_values() {
        if loads.len() == entries.len() && entries.iter().all(|it| it.log == entries[0].log) {
            pairs.entries.extend(loads.into_iter().zip(entries));
        }
    }
    pairs
}

/// Without address randomisation, another run has much of its code at the same addresses.
fn is_of_another_run(log: &V8Log, file: &JitFile, loads: &FxHashMap<Key, Alike>) -> bool {
    const SLACK: u64 = 2;
    let written = SystemTime::UNIX_EPOCH + Duration::from_secs(log.bytes.modified().max(0) as u64);
    if v8::began(&file.bytes).is_some_and(|began| written + Duration::from_secs(SLACK) < began) {
        return true;
    }
    let compiled = log.code.iter().filter(|code| !code.is_interpreted);
    let keys = compiled.map(|code| Key::new(code.start, code.size, log.written_label(code)));
    // A dump that is cut lacks the later ones.
    let found: Vec<_> = keys.map(|key| loads.contains_key(&key)).collect();
    let Some(last) = found.iter().rposition(|&is_found| is_found) else {
        return !found.is_empty() && !file.lost_records();
    };
    let judged = if file.lost_records() { last + 1 } else { found.len() };
    2 * found.iter().filter(|&&is_found| is_found).count() < judged.min(loads.len())
}
