//! A made-up process whose samples hold copies of its stack.

use super::in_every_way;
use crate::support::*;

/// The registers that perf records on x86-64, and the places of three among them.
const REGISTERS: u64 = 0xff_0fff;
const RBP: usize = 6;
const RSP: usize = 7;
const RIP: usize = 8;
const STACK: u64 = 0x7ffe_0000_0000;

/// A made-up process. Tests that run at once differ in `pid`, since their ELFs share `/tmp`.
pub struct Process {
    pub pid: u32,
    pub recording: Recording,
    pub dump: Dump,
    pub map: String,
    time: u64,
    pub expected: Vec<Vec<String>>,
}

#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    pub start: u64,
    /// `None` if it keeps a frame pointer and has no unwinding data.
    pub frame: Option<u8>,
}

impl Process {
    pub fn new(test: u32, memory: u64) -> Self {
        Self::with(Layout::default(), test, memory)
    }

    pub fn with(layout: Layout, test: u32, memory: u64) -> Self {
        let pid = PID + 16 * std::process::id() + test;
        let fields = field::USUAL | field::REGS_USER | field::STACK_USER;
        let events = vec![Event { registers: REGISTERS, ..Event::new(fields) }];
        let mut recording = Recording::with(Layout { events, ..layout });
        recording.jit_process(pid).anon(pid, at(1), memory, CODE_SIZE);
        Self {
            pid,
            recording,
            dump: Dump::new(pid),
            map: String::new(),
            time: at(2),
            expected: Vec::new(),
        }
    }

    pub fn tick(&mut self) -> u64 {
        self.time += 1_000_000;
        self.time
    }

    pub fn load(&mut self, name: &'static str, start: u64, frame: Option<u8>) -> Function {
        let time = self.tick();
        if let Some(frame) = frame {
            unwinding::describe(&mut self.dump, time, frame);
        }
        self.dump.load(time, start, name, &unwinding::code(frame.unwrap_or(0)));
        Function { name, start, frame }
    }

    /// A sample in the first of `functions`, each of which the next has called.
    pub fn sample(&mut self, functions: &[Function]) {
        let (mut stack, mut frame_pointers) = (Vec::new(), Vec::new());
        for (depth, function) in functions.iter().enumerate() {
            stack.resize(stack.len() + usize::from(function.frame.unwrap_or(16)) / 8, 0);
            if function.frame.is_none() {
                frame_pointers.push(stack.len() - 1);
            }
            stack.push(functions.get(depth + 1).map_or(0, |caller| caller.start + 20));
        }
        let address = |slot: usize| STACK + 8 * slot as u64;
        for pair in frame_pointers.windows(2) {
            stack[pair[0]] = address(pair[1]);
        }
        stack.extend([0; 4]);

        let ip = functions[0].start + 10;
        let mut registers = vec![0; REGISTERS.count_ones() as usize];
        (registers[RIP], registers[RSP]) = (ip, STACK);
        registers[RBP] = frame_pointers.first().map_or(0, |slot| address(*slot));
        let (stack, time) = (Bytes::new(Endian::Little).u64s(&stack).done(), self.tick());
        self.recording.full_sample(&Sample { registers, stack, ..Sample::new(self.pid, time, ip) });
        self.expected.push(functions.iter().map(|function| function.name.to_owned()).collect());
    }

    /// Goes on as a child with a dump of its own, and returns the dump so far.
    pub fn fork(&mut self, parent: u32, child: u32) -> Dump {
        let time = self.tick();
        self.recording.fork(parent, time, child);
        self.recording.marker(child, time + 1, format!("/nonexistent/jit-{child}.dump"));
        self.pid = child;
        std::mem::replace(&mut self.dump, Dump::new(child))
    }

    pub fn scratch(&self) -> Scratch {
        let scratch = Scratch::with(&self.recording, &[&self.dump]);
        if !self.map.is_empty() {
            scratch.write(format!("perf-{}.map", self.pid), &self.map);
        }
        scratch
    }

    pub fn check(&self) {
        self.check_in(&self.scratch());
    }

    /// Expects each perf to show the stacks of all samples.
    pub fn check_in(&self, scratch: &Scratch) {
        if cfg!(not(target_arch = "x86_64")) {
            skip("perf unwinds only the stacks of its own architecture");
        }
        in_every_way(scratch, |mut stacks, _, way| {
            for stack in &mut stacks {
                // The outermost function returns to address 0.
                stack.pop_if(|name| name == UNKNOWN);
            }
            assert_eq!(stacks.len(), self.expected.len(), "{way}");
            for (number, (stack, expected)) in stacks.iter().zip(&self.expected).enumerate() {
                // Where perf unwinds, the made-up call chain repeats the sampled function.
                let stack = &stack[usize::from(stack.len() > expected.len())..];
                assert_eq!(stack, expected, "{way}: sample {number}");
            }
        });
    }
}
