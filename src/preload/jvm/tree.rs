//! Turns a compiled method's stacks into a line record that ends in its inline tree.
//!
//! `docs/inspect.md` describes the format.

use alloc::collections::BTreeMap;
use alloc::vec;
use alloc::vec::Vec;

use super::dump::{Code, LINES, Record};
use super::jvmti::{Jvmti, MethodId, Stack};
use super::method::Method;
use super::siblings::Siblings;

const VERSION: u32 = 1;
const MAGIC: &[u8] = b"JINL";
/// The flag for code that has positions only at its safepoints.
const SAFEPOINTS_ONLY: u32 = 1;

/// Frame 0 is the compiled method, and each further frame is one of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Call {
    parent: u32,
    method: u32,
    line: u32,
}

/// The position of the code from `offset` up to the next row.
#[derive(Clone, Copy, Default)]
struct Row {
    offset: u32,
    frame: u32,
    method: u32,
    line: u32,
}

/// One level of a stack, as the JVM gave it and as the tree has it.
#[derive(Clone, Copy)]
struct Level {
    id: MethodId,
    bytecode_index: i32,
    row: Row,
}

pub struct Tree {
    jvmti: Jvmti,
    flags: u32,
    /// The compiled method comes first.
    methods: Vec<Method>,
    method_numbers: BTreeMap<MethodId, u32>,
    calls: Vec<Call>,
    frame_numbers: BTreeMap<Call, u32>,
    rows: Vec<Row>,
}

impl Tree {
    pub fn new(jvmti: Jvmti, method: MethodId, code: Code, stacks: &[Stack]) -> Self {
        let mut tree = Self::of_method(jvmti, method);
        let mut levels = Vec::new();
        let mut offset = 0;
        for stack in stacks {
            let end = stack.end.wrapping_sub(code.address());
            if offset >= code.size || !(offset as usize..=code.size as usize).contains(&end) {
                continue;
            }
            let innermost = tree.descend(stack, &mut levels);
            tree.add_row(Row { offset, ..innermost });
            // A stack's own address counts to the code before it, as in `pc_desc_near`. It is a
            // call's return address, and where a sample lands that the instruction before held up.
            offset = end as u32 + 1;
        }
        if offset < code.size {
            tree.add_row(Row { offset, ..Row::default() });
        }
        tree
    }

    pub fn without_positions(jvmti: Jvmti, method: MethodId) -> Self {
        Self {
            flags: SAFEPOINTS_ONLY,
            rows: vec![Row::default()],
            ..Self::of_method(jvmti, method)
        }
    }

    fn of_method(jvmti: Jvmti, method: MethodId) -> Self {
        Self {
            jvmti,
            flags: 0,
            methods: vec![Method::new(jvmti, method)],
            method_numbers: BTreeMap::from([(method, 0)]),
            calls: Vec::new(),
            frame_numbers: BTreeMap::new(),
            rows: Vec::new(),
        }
    }

    /// Enters a stack's calls, and gives its innermost position. `levels` holds the stack before,
    /// most of which is the same.
    fn descend(&mut self, stack: &Stack, levels: &mut Vec<Level>) -> Row {
        let mut caller: Option<Row> = None;
        for (depth, (id, bytecode_index)) in stack.frames().enumerate() {
            if let Some(level) = levels.get(depth)
                && (level.id, level.bytecode_index) == (id, bytecode_index)
            {
                caller = Some(level.row);
                continue;
            }
            let mut row = Row::default();
            if let Some(caller) = caller {
                row.method = self.method_number(id);
                let call = Call { parent: caller.frame, method: row.method, line: caller.line };
                row.frame = self.frame_number(call);
            }
            row.line = self.method(row.method).map_or(0, |method| method.line_at(bytecode_index));
            levels.truncate(depth);
            levels.push(Level { id, bytecode_index, row });
            caller = Some(row);
        }
        caller.unwrap_or_default()
    }

    fn method_number(&mut self, id: MethodId) -> u32 {
        *self.method_numbers.entry(id).or_insert_with(|| {
            self.methods.push(Method::new(self.jvmti, id));
            self.methods.len() as u32 - 1
        })
    }

    fn frame_number(&mut self, call: Call) -> u32 {
        *self.frame_numbers.entry(call).or_insert_with(|| {
            self.calls.push(call);
            self.calls.len() as u32
        })
    }

    fn add_row(&mut self, row: Row) {
        if self.rows.last().is_none_or(|last| (last.frame, last.line) != (row.frame, row.line)) {
            self.rows.push(row);
        }
    }

    fn method(&self, number: u32) -> Option<&Method> {
        self.methods.get(number as usize)
    }

    pub fn name(&self) -> &[u8] {
        self.method(0).map_or(b"", |method| &method.name)
    }

    pub fn line_record(&self, time: u64, code: Code) -> Vec<u8> {
        let mut record = Record::begin(Vec::with_capacity(4096), LINES, time);
        let start = code.address() as u64;
        record.u64s(&[start, self.rows.len() as u64]);
        for row in &self.rows {
            record.u64s(&[start + u64::from(row.offset)]);
            record.u32s(&[row.line, 0]);
            let file = self.method(row.method).map_or(&[][..], |method| &method.file);
            // An empty name would end the list of files in the DWARF that perf inject writes.
            record.c_string(if file.is_empty() { b"<unknown>" } else { file });
        }
        let tree_start = record.bytes.len();
        self.write(&mut record);
        record.u32s(&[(record.bytes.len() - tree_start) as u32, VERSION]);
        record.bytes.extend_from_slice(MAGIC);
        record.end(0)
    }

    fn write(&self, record: &mut Record) {
        let counts = [self.methods.len(), self.calls.len(), self.rows.len()];
        record.u32s(&[self.flags]);
        record.u32s(&counts.map(|count| count as u32));
        for method in &self.methods {
            let Siblings { is_overloaded, index, count, numbered_classes } = method.siblings;
            let flags = u32::from(is_overloaded) | u32::from(numbered_classes) << 16;
            record.u32s(&[flags, method.line_at(0), index, count]);
            record.c_string(&method.name);
            record.c_string(&method.file);
        }
        for call in &self.calls {
            record.u32s(&[call.parent, call.method, call.line]);
        }
        for row in &self.rows {
            record.u32s(&[row.offset, row.frame, row.line]);
        }
    }
}
