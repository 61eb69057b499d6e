//! The log that V8 writes for each isolate under `--log-code --log-source-position`.
//!
//! One pass notes where the scripts and compilations are. Text and positions are decoded when they
//! are asked for. `V8FileLogger` writes these lines, and any other is skipped:
//!
//! ```text
//! code-creation,TAG,KIND,TIME,ADDRESS,SIZE,LABEL,FUNCTION,TIER
//! script-source,SCRIPT,NAME,TEXT                       before the first line that needs it
//! code-source-info,ADDRESS,SCRIPT,START,END,ROWS,CALLS,FUNCTIONS
//! sfi-move,FUNCTION,FUNCTION
//! ```
//!
//! A FUNCTION is the address of a `SharedFunctionInfo`, which the collector may move or reuse.

mod fields;
mod find;

use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

pub use self::fields::{Label, Position};
use self::fields::{address, decimal, split, split_last};
pub use self::find::Logs;
use crate::format::javascript::Point;
use crate::format::script::Text;
use crate::os::Mapped;
use crate::util::limits;

pub struct V8Log {
    pub bytes: Mapped,
    pub scripts: Vec<Script>,
    /// In the order of their making. Bytecode counts too.
    pub code: Vec<Code>,
    /// For each entry of a FUNCTIONS field, the latest code of that function.
    inlined: Vec<Option<u32>>,
}

pub struct Script {
    name: Range<usize>,
    text: Range<usize>,
    first_code: Option<u32>,
    decoded: OnceLock<Option<Box<Decoded>>>,
}

pub struct Decoded {
    pub text: Text,
    /// The line and column that V8 gives the text's start, which its embedder may choose. They
    /// count from 0.
    pub start: (i32, i32),
}

pub struct Code {
    pub start: u64,
    pub size: u32,
    pub is_interpreted: bool,
    /// An index into the scripts.
    pub script: u32,
    /// Where in that the function lies.
    pub extent: RangeInclusive<u32>,
    label: Range<usize>,
    rows: Range<usize>,
    calls: Range<usize>,
    inlined: Range<usize>,
}

/// A call that was inlined.
#[derive(Clone, Copy)]
pub struct Call<'log> {
    /// Any code of the function, if the log knows it.
    pub callee: Option<&'log Code>,
    pub site: Position,
}

impl V8Log {
    /// A line that is cut or damaged tells nothing. The error is why the whole file does not.
    pub fn read(bytes: Mapped) -> Result<Self, &'static str> {
        const FIRST_LINE: &[u8] = b"v8-version,";
        if !bytes.starts_with(&FIRST_LINE[..bytes.len().min(FIRST_LINE.len())]) {
            return Err("is not a log of V8");
        }
        if bytes.len() as u64 > limits::V8_LOG_BYTES {
            return Err("is over the limit on V8's logs");
        }
        let mut index = Index { log: &bytes, ..Index::default() };
        let mut start = 0;
        // V8 writes no NUL, so one starts a hole or the unused part of a buffer.
        for end in memchr::memchr2_iter(b'\n', 0, &bytes).take_while(|&end| bytes[end] != 0) {
            let line = &bytes[start..end];
            index.add(line.strip_suffix(b"\r").unwrap_or(line));
            start = end + 1;
        }
        let Index { scripts, code, inlined, .. } = index;
        Ok(Self { bytes, scripts, code, inlined })
    }

    /// `<unknown>` if it has none.
    pub fn name(&self, script: u32) -> Option<String> {
        fields::unescape(&self.bytes[self.scripts[script as usize].name.clone()])
    }

    /// Its name and text as they are written, by which the scripts of several logs can be compared.
    pub fn written(&self, script: u32) -> &[u8] {
        let Script { name, text, .. } = &self.scripts[script as usize];
        &self.bytes[name.start..text.end]
    }

    pub fn decoded(&self, script: u32) -> Option<&Decoded> {
        let script = &self.scripts[script as usize];
        script.decoded.get_or_init(|| self.decode(script).map(Box::new)).as_deref()
    }

    fn decode(&self, script: &Script) -> Option<Decoded> {
        let text = Text::new(fields::unescape(&self.bytes[script.text.clone()])?);
        let first = &self.code[script.first_code? as usize];
        let label = self.label(first)?;
        let Point { line, column } = text.point_at(*first.extent.start())?;
        let column = if line == 0 { label.column.checked_sub(column as i32 + 1)? } else { 0 };
        Some(Decoded { text, start: (label.line.checked_sub(line as i32 + 1)?, column) })
    }

    pub fn written_label(&self, code: &Code) -> &[u8] {
        &self.bytes[code.label.clone()]
    }

    pub fn label(&self, code: &Code) -> Option<Label<'_>> {
        let script = &self.bytes[self.scripts[code.script as usize].name.clone()];
        Label::parse(self.written_label(code), script)
    }

    /// The offsets in the code at which a position begins. Baseline code has none.
    pub fn rows(&self, code: &Code) -> Option<Vec<(u32, Position)>> {
        let rows = fields::positions(&self.bytes[code.rows.clone()], b'C')?;
        rows.into_iter().map(|(offset, position)| Some((offset?, position))).collect()
    }

    pub fn calls<'log>(&'log self, code: &'log Code) -> Option<Vec<Call<'log>>> {
        let functions = &self.inlined[code.inlined.clone()];
        let mut calls = Vec::new();
        for (function, site) in fields::positions(&self.bytes[code.calls.clone()], b'F')? {
            let callee = match function {
                Some(at) => functions.get(at as usize)?.map(|known| &self.code[known as usize]),
                // It inlines itself.
                None => Some(code),
            };
            calls.push(Call { callee, site });
        }
        Some(calls)
    }
}

/// The state of the one pass.
#[derive(Default)]
struct Index<'log> {
    log: &'log [u8],
    scripts: Vec<Script>,
    code: Vec<Code>,
    inlined: Vec<Option<u32>>,
    script_numbers: FxHashMap<u32, u32>,
    /// By its present address, the latest code of each function.
    functions: FxHashMap<u64, u32>,
    /// The fields of the last `code-creation`.
    creation: &'log [u8],
}

impl<'log> Index<'log> {
    fn add(&mut self, line: &'log [u8]) -> Option<()> {
        let [event, fields] = split(line)?;
        match event {
            b"code-creation" => self.creation = fields,
            b"script-source" => self.add_script(fields)?,
            b"code-source-info" => self.add_code(fields)?,
            b"sfi-move" => self.move_function(fields)?,
            _ => {}
        }
        Some(())
    }

    fn add_script(&mut self, fields: &[u8]) -> Option<()> {
        let [id, name, text] = split(fields)?;
        if name.len() > limits::FILE_NAME_BYTES || text.len() as u64 > limits::SOURCE_MAP_BYTES {
            return None;
        }
        self.script_numbers.insert(decimal(id)?, self.scripts.len() as u32);
        self.scripts.push(Script {
            name: self.range_of(name),
            text: self.range_of(text),
            first_code: None,
            decoded: OnceLock::new(),
        });
        Some(())
    }

    fn add_code(&mut self, fields: &[u8]) -> Option<()> {
        let [_tag, _kind, _time, start, size, rest] = split(std::mem::take(&mut self.creation))?;
        // A function's name may hold commas.
        let (rest, tier) = split_last(rest, b',')?;
        let (label, function) = split_last(rest, b',')?;
        let function = address(function)?;
        // Whatever had this address is gone, even if the rest cannot be read.
        self.functions.remove(&function);
        let [same_start, script, first, last, rows, calls, inlined] = split(fields)?;
        if start != same_start {
            return None;
        }
        let number = self.code.len() as u32;
        let code = Code {
            start: address(start)?,
            size: decimal(size)?,
            is_interpreted: matches!(tier, b"" | b"~"),
            script: *self.script_numbers.get(&decimal(script)?)?,
            extent: decimal(first)?..=decimal(last)?,
            label: self.range_of(label),
            rows: self.range_of(rows),
            calls: self.range_of(calls),
            inlined: 0..0,
        };
        self.functions.insert(function, number);
        self.scripts[code.script as usize].first_code.get_or_insert(number);
        let first_inlined = self.inlined.len();
        for function in inlined.split(|&byte| byte == b'S').skip(1) {
            self.inlined.push(address(function).and_then(|it| self.functions.get(&it).copied()));
        }
        self.code.push(Code { inlined: first_inlined..self.inlined.len(), ..code });
        Some(())
    }

    fn move_function(&mut self, fields: &[u8]) -> Option<()> {
        let [from, to] = split(fields)?;
        match self.functions.remove(&address(from)?) {
            Some(code) => self.functions.insert(address(to)?, code),
            None => self.functions.remove(&address(to)?),
        };
        Some(())
    }

    fn range_of(&self, field: &[u8]) -> Range<usize> {
        let start = field.as_ptr().addr() - self.log.as_ptr().addr();
        start..start + field.len()
    }
}
