//! Positions from V8's log, which has the whole tree of inlined calls and needs no inference.

use std::borrow::Cow;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::pairing::{Entry, Paired};
use super::{JavaScript, peeled, returns};
use crate::model::{CallSite, Function, Row};
use crate::read::jit_file::{Fault, JitFile};
use crate::read::v8_log::{Call, Code, Position, V8Log};
use crate::resolve::symbols::Coverage;
use crate::resolve::symbols::decoder::Decoder;
use crate::resolve::symbols::positions::{
    Callee, InlinedCall, Positions, SourceFunction, Span, TextId,
};
use crate::resolve::symbols::table::{Summary, Tables};
use crate::runtime::v8::{self, CodeName};
use crate::util::limits;

/// Bounds on one function's inlined calls. V8 stays below a tenth of them.
const MOST_CALLS: usize = 1 << 14;
const DEEPEST_CALL: u32 = 256;

/// The JavaScript of a dump that has logs. What they lack is inferred from the dump.
pub struct Logged<'run> {
    file: &'run JitFile,
    entries: FxHashMap<u64, Entry>,
    logs: FxHashMap<u32, NamedLog>,
    inferred: JavaScript<'run>,
}

struct NamedLog {
    number: u32,
    log: Arc<V8Log>,
    /// The file of each script.
    files: Vec<OnceLock<Option<Box<[u8]>>>>,
}

impl<'run> Logged<'run> {
    pub fn new(inferred: JavaScript<'run>, Paired { entries, logs: all }: Paired) -> Self {
        let mut logs = FxHashMap::default();
        for (number, log) in all {
            let files = log.scripts.iter().map(|_| OnceLock::new()).collect();
            logs.insert(number, NamedLog { number, log, files });
        }
        Self { file: inferred.file, entries, logs, inferred }
    }

    fn code(&self, function: &Function) -> Option<(&NamedLog, &Code)> {
        let entry = self.entries.get(&function.name_at)?;
        let named = &self.logs[&entry.log];
        Some((named, &named.log.code[entry.code as usize]))
    }

    fn is_optimised(&self, function: &Function) -> bool {
        CodeName::parse(self.file.raw_name(function)).is_some_and(|name| name.tier.is_optimised())
    }

    fn logged_positions(&self, function: &Function) -> Option<Positions<'_>> {
        let (log, code) = self.code(function)?;
        let own = log.function(code)?;
        if !self.is_optimised(function) {
            return Some(Positions::first_line(own));
        }
        let rows = log.log.rows(code)?;
        let mut calls = log.log.calls(code)?;
        peeled::restore_call_sites(&mut calls, code, &log.log);
        log.log.decoded(code.script)?;
        let mut spans = vec![Span::first_line(0, &own)];
        let mut tree = Tree::new(log, code, own.file.clone());
        tree.add_calls(&calls, &rows)?;
        for (offset, position) in rows {
            spans.push(match tree.place(position) {
                Some(Place { site: CallSite { file, line, column }, node }) => Span {
                    row: Row { offset, file, line, column, inlined: node },
                    is_first_line: false,
                },
                None => Span::first_line(offset, &own),
            });
        }
        let machine_code = self.file.code(function).unwrap_or_default();
        returns::give_to_calls(&mut spans, machine_code, self.file.target);
        Some(Positions { spans, ..tree.positions }.tidy(function.size))
    }
}

impl Decoder for Logged<'_> {
    fn positions<'a>(&'a self, tables: &'a Tables, function: &Function) -> Option<Positions<'a>> {
        self.logged_positions(function).or_else(|| self.inferred.positions(tables, function))
    }

    fn check(
        &self,
        tables: &Tables,
        function: &Function,
        table: Option<(NonZeroU64, &Summary)>,
        report: &mut dyn FnMut(Fault),
    ) -> Option<Coverage> {
        if self.code(function).is_none() {
            return self.inferred.check(tables, function, table, report);
        }
        Some(if self.is_optimised(function) { Coverage::Line } else { Coverage::FirstLine })
    }

    fn source_function(&self, function: &Function) -> Option<SourceFunction<'_>> {
        let logged = self.code(function).and_then(|(log, code)| log.function(code));
        logged.or_else(|| self.inferred.source_function(function))
    }
}

impl NamedLog {
    fn function(&self, code: &Code) -> Option<SourceFunction<'_>> {
        let label = self.log.label(code)?;
        let file = self.files[code.script as usize].get_or_init(|| file_of(&self.log, code.script));
        Some(SourceFunction {
            name: label.name.into(),
            file: Cow::Borrowed(file.as_deref()?),
            line: label.line.max(1) as u32,
            column: Some(label.column.max(1) as u32),
            text: TextId::Logged { log: self.number, script: code.script },
        })
    }

    /// The line and column that V8 gives an offset, if that lies in the function of `code`.
    fn position(&self, code: &Code, offset: u32) -> Option<(NonZeroU32, NonZeroU32)> {
        // A default constructor has no text, and its positions are 0.
        let offset =
            if code.extent.start() == code.extent.end() { *code.extent.end() } else { offset };
        if !code.extent.contains(&offset) {
            return None;
        }
        let script = self.log.decoded(code.script)?;
        let point = script.text.point_at(offset)?;
        let indent = if point.line == 0 { script.start.1 } else { 0 };
        let line = NonZeroU32::new((point.line + 1).saturating_add_signed(script.start.0))?;
        let column = NonZeroU32::new((point.column + 1).saturating_add_signed(indent));
        Some((line, column.unwrap_or(NonZeroU32::MIN)))
    }
}

/// The name of a script, or its `sourceURL` if that says more.
pub fn file_of(log: &V8Log, script: u32) -> Option<Box<[u8]>> {
    let name = log.name(script)?;
    let url = if v8::is_located(name.as_bytes()) {
        None
    } else {
        log.decoded(script).and_then(|script| script.text.source_url())
    };
    let file = match url {
        Some(url) if url.len() <= limits::FILE_NAME_BYTES => url.as_bytes(),
        _ if name.is_empty() => v8::UNNAMED_SCRIPT,
        _ => name.as_bytes(),
    };
    Some(file.into())
}

/// A position in the compiled function or in one of the tree's nodes.
#[derive(Clone, Copy)]
struct Place {
    site: CallSite,
    node: Option<u32>,
}

/// What became of one of the log's inlined calls.
#[derive(Clone, Copy, Default)]
struct Frame<'log> {
    /// Its function's code and its node, if the log knows the function.
    callee: Option<(&'log Code, u32)>,
    caller: Option<Place>,
    depth: u32,
}

struct Tree<'log> {
    log: &'log NamedLog,
    root: &'log Code,
    frames: Vec<Frame<'log>>,
    /// By script, since scripts may share a name.
    files: FxHashMap<u32, u32>,
    positions: Positions<'log>,
}

impl<'log> Tree<'log> {
    fn new(log: &'log NamedLog, root: &'log Code, file: Cow<'log, [u8]>) -> Self {
        let positions = Positions { files: vec![file], ..Positions::default() };
        let files = FxHashMap::from_iter([(root.script, 0)]);
        Self { log, root, frames: Vec::new(), files, positions }
    }

    /// Adds the calls of which any code is left. Fails if they are no tree.
    fn add_calls(&mut self, calls: &[Call<'log>], rows: &[(u32, Position)]) -> Option<()> {
        if calls.len() > MOST_CALLS {
            return None;
        }
        let mut has_code = vec![false; calls.len()];
        for call in rows.iter().filter_map(|(_, position)| position.call) {
            *has_code.get_mut(call as usize)? = true;
        }
        for (at, call) in calls.iter().enumerate().rev() {
            if let Some(parent) = call.site.call {
                let is_needed = has_code[at];
                *has_code[..at].get_mut(parent as usize)? |= is_needed;
            }
        }
        for (call, has_code) in calls.iter().zip(has_code) {
            let frame = if has_code { self.add_call(call) } else { Frame::default() };
            if frame.depth > DEEPEST_CALL {
                return None;
            }
            self.frames.push(frame);
        }
        Some(())
    }

    fn add_call(&mut self, call: &Call<'log>) -> Frame<'log> {
        let caller = self.place(call.site);
        let depth = call.site.call.map_or(0, |parent| self.frames[parent as usize].depth) + 1;
        let Some((code, function)) = call.callee.and_then(|it| Some((it, self.log.function(it)?)))
        else {
            return Frame { callee: None, caller, depth };
        };
        let Positions { files, inlined, .. } = &mut self.positions;
        let file = *self.files.entry(code.script).or_insert_with(|| {
            files.push(function.file.clone());
            files.len() as u32 - 1
        });
        inlined.push(InlinedCall {
            callee: Callee::Source(function),
            file: Some(file),
            parent: caller.and_then(|place| place.node),
            call: caller.map(|place| place.site).unwrap_or_default(),
        });
        Frame { callee: Some((code, inlined.len() as u32 - 1)), caller, depth }
    }

    /// A position in a function that the log does not know counts as that of the call.
    fn place(&self, position: Position) -> Option<Place> {
        let Some(call) = position.call else { return self.place_in(self.root, None, position) };
        let frame = &self.frames[call as usize];
        let own = frame.callee.and_then(|(code, node)| self.place_in(code, Some(node), position));
        own.or(frame.caller)
    }

    fn place_in(&self, code: &Code, node: Option<u32>, position: Position) -> Option<Place> {
        let (line, column) = self.log.position(code, position.offset?)?;
        let file = Some(self.files[&code.script]);
        Some(Place { site: CallSite { file, line: Some(line), column: Some(column) }, node })
    }
}
