//! Gathers what the dumps and logs tell of each script. This reads no file.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;

use super::paths;
use super::ran::{Ran, point_of};
use crate::model::Function;
use crate::read::jit_file::JitFile;
use crate::read::v8_log::Logs;
use crate::resolve::symbols::FileSymbols;
use crate::resolve::symbols::positions::{SourceFunction, TextId};
use crate::resolve::symbols::v8::file_of;
use crate::runtime::v8::{self, CodeName, Tier};
use crate::util::path_of;

/// The numbers of the scripts.
#[derive(Default)]
pub struct Index {
    /// By log, and by its own number there. Equal scripts of several logs are one.
    logged: Vec<Vec<Option<u32>>>,
    /// For code that no log has. A name stands for a logged script if only one has it.
    named: FxHashMap<Box<[u8]>, u32>,
}

impl Index {
    /// `used` tells which of the logs are of this run.
    pub fn new<'a, 'run: 'a>(
        files: impl Iterator<Item = (&'a FileSymbols<'run>, &'a [Function])>,
        logs: &Logs,
        used: &[bool],
    ) -> (Self, Vec<Ran<'run>>) {
        let mut builder = Builder::default();
        builder.add_logs(logs, used);
        for (symbols, functions) in files {
            let clock = WallClock::of(symbols.file, functions);
            for load in functions.iter().filter(|function| function.is_load()) {
                if let Some(function) = symbols.source_function(load) {
                    builder.add_load(symbols.file, load, &function, &clock);
                }
            }
        }
        builder.find_namesakes();
        (builder.index, builder.scripts)
    }

    pub fn number(&self, file: &[u8], text: TextId) -> Option<u32> {
        match text {
            TextId::ByName => self.named.get(file).copied(),
            TextId::Logged { log, script } => {
                *self.logged.get(log as usize)?.get(script as usize)?
            }
            TextId::Original { .. } => None,
        }
    }
}

#[derive(Default)]
struct Builder<'run> {
    index: Index,
    scripts: Vec<Ran<'run>>,
    /// `None` where several logged scripts have the path.
    by_path: FxHashMap<PathBuf, Option<u32>>,
}

impl<'run> Builder<'run> {
    fn add_logs(&mut self, logs: &Logs, used: &[bool]) {
        let mut by_text = FxHashMap::default();
        for (log, &is_used) in logs.all.iter().zip(used) {
            let mut numbers = Vec::new();
            for script in (0..log.scripts.len() as u32).take_while(|_| is_used) {
                numbers.push(*by_text.entry(log.written(script)).or_insert_with(|| {
                    let number = self.add(&file_of(log, script)?);
                    let ran = &mut self.scripts[number as usize];
                    ran.logged = Some((log.clone(), script));
                    let path = self.by_path.entry(key_of(ran));
                    path.and_modify(|only| *only = None).or_insert(Some(number));
                    Some(number)
                }));
            }
            self.index.logged.push(numbers);
        }
    }

    fn add(&mut self, name: &[u8]) -> u32 {
        self.scripts.push(Ran {
            name: name.into(),
            path: paths::of_script(name),
            ..Ran::default()
        });
        self.scripts.len() as u32 - 1
    }

    fn add_named(&mut self, name: &[u8]) -> u32 {
        let new = self.add(name);
        let only = *self.by_path.entry(key_of(&self.scripts[new as usize])).or_insert(Some(new));
        // Evaluated code without a name has nothing to do with other such code.
        let number = only.filter(|_| name != v8::UNNAMED_SCRIPT).unwrap_or(new);
        if number != new {
            self.scripts.pop();
        }
        self.index.named.insert(name.into(), number);
        number
    }

    fn add_load(
        &mut self,
        file: &'run JitFile,
        load: &Function,
        function: &SourceFunction,
        clock: &WallClock,
    ) {
        let known = self.index.number(&function.file, function.text);
        let number = known.unwrap_or_else(|| self.add_named(&function.file));
        let ran = &mut self.scripts[number as usize];
        ran.loaded_by = ran.loaded_by.into_iter().chain(clock.after(load)).min();
        if ran.logged.is_some() {
            return;
        }
        ran.starts.extend(function.column.and_then(|column| point_of(function.line, column)));
        if CodeName::parse(file.raw_name(load)).is_some_and(|name| name.tier == Tier::Baseline) {
            ran.tables.extend(load.lines_at.map(|table| (file, table)));
        }
    }

    fn find_namesakes(&mut self) {
        let mut counts = FxHashMap::<_, u32>::default();
        for path in self.by_path.keys() {
            *counts.entry(path.file_name()).or_default() += 1;
        }
        for ran in &mut self.scripts {
            ran.has_namesake = counts.get(&ran.path.file_name()).is_some_and(|&count| count > 1);
        }
    }
}

/// A file is one script whether V8 has its path or its URL.
fn key_of(ran: &Ran) -> PathBuf {
    if ran.path.is_absolute() { ran.path.clone() } else { path_of(&ran.name).into() }
}

/// Relates the loads of one dump or map to the times of files.
struct WallClock {
    ended: Option<SystemTime>,
    /// When the first load was, by both clocks.
    began: Option<(SystemTime, u64)>,
}

impl WallClock {
    fn of(file: &JitFile, functions: &[Function]) -> Self {
        let ended = file.path().metadata().and_then(|it| it.modified()).ok();
        Self { ended, began: v8::began(&file.bytes).zip(functions.first().map(|it| it.time.0)) }
    }

    /// A time that is not before the load.
    fn after(&self, load: &Function) -> Option<SystemTime> {
        /// The first load is a little later than the header.
        const SLACK: Duration = Duration::from_secs(1);
        let Some((began, first)) = self.began else { return self.ended };
        let by_header =
            began.checked_add(Duration::from_nanos(load.time.0.saturating_sub(first)) + SLACK);
        by_header.into_iter().chain(self.ended).min()
    }
}
