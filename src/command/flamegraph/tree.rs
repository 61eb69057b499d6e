//! The stacks of one or two runs, merged from the root. Its size does not grow with repeated ones.

use std::io::{self, Write};

use index_vec::{IndexVec, define_index_type};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::util::printable;

define_index_type! { pub struct NodeId = u32; }
define_index_type! { pub struct FrameId = u32; }

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Event,
    Thread,
    Jit,
    UnnamedJit,
    Native,
    Kernel,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Frame {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub enum Run {
    Base,
    Main,
}

struct Node {
    frame: FrameId,
    children: Vec<NodeId>,
    /// The samples of each run that end here, and those that pass through too.
    own: [u64; 2],
    total: [u64; 2],
}

#[derive(Default)]
pub struct Tree {
    frames: IndexSet<Frame, FxBuildHasher>,
    nodes: IndexVec<NodeId, Node>,
    /// The roots are the events.
    edges: FxHashMap<(Option<NodeId>, FrameId), NodeId>,
    roots: Vec<NodeId>,
    /// The nodes of the last stack, whose start the next one mostly shares.
    last: Vec<NodeId>,
}

/// How stacks are written as lines.
pub struct Folding {
    pub has_base: bool,
    /// A frame with fewer samples counts for its caller, and as unchanged.
    pub fewest_samples: u64,
    /// What follows the name of each kind of frame.
    pub suffix: fn(Kind) -> &'static str,
}

impl Folding {
    pub fn whole(has_base: bool) -> Self {
        Self { has_base, fewest_samples: 0, suffix: |_| "" }
    }
}

impl Tree {
    /// Escapes what would end a frame or a line, start a comment, or be no character of XML.
    pub fn frame(&mut self, name: &[u8], kind: Kind) -> FrameId {
        let mut name = printable(name).replace(';', r"\x3b");
        name = name.replace('\u{fffe}', r"\ufffe").replace('\u{ffff}', r"\uffff");
        if name.starts_with("# ") {
            name.replace_range(..1, r"\x23");
        }
        FrameId::new(self.frames.insert_full(Frame { name, kind }).0)
    }

    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.frames.iter()
    }

    pub fn kind(&self, frame: FrameId) -> Kind {
        self.frames[frame.index()].kind
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.frames().any(|frame| frame.kind == kind)
    }

    /// A stack starts with its event.
    pub fn add(&mut self, stack: impl Iterator<Item = FrameId>, run: Run, samples: u64) {
        let mut parent = None;
        for (depth, frame) in stack.enumerate() {
            if self.last.get(depth).is_none_or(|&node| self.nodes[node].frame != frame) {
                let node = self.child(parent, frame);
                self.last.truncate(depth);
                self.last.push(node);
            }
            self.nodes[self.last[depth]].total[run as usize] += samples;
            parent = Some(self.last[depth]);
        }
        if let Some(leaf) = parent {
            self.nodes[leaf].own[run as usize] += samples;
        }
    }

    fn child(&mut self, parent: Option<NodeId>, frame: FrameId) -> NodeId {
        *self.edges.entry((parent, frame)).or_insert_with(|| {
            let node = Node { frame, children: Vec::new(), own: [0; 2], total: [0; 2] };
            let node = self.nodes.push(node);
            parent.map_or(&mut self.roots, |parent| &mut self.nodes[parent].children).push(node);
            node
        })
    }

    pub fn events(&self) -> impl Iterator<Item = NodeId> {
        self.roots.iter().copied()
    }

    pub fn name(&self, node: NodeId) -> &str {
        &self.frames[self.nodes[node].frame.index()].name
    }

    pub fn total(&self, node: NodeId, run: Run) -> u64 {
        self.nodes[node].total[run as usize]
    }

    /// Writes the stacks above `root`, sorted by their frames' names.
    pub fn fold(&self, root: NodeId, folding: &Folding, out: &mut dyn Write) -> io::Result<()> {
        let mut line = String::new();
        // Each node that is still to be written, with the length of its caller's line.
        let mut pending = vec![(root, 0)];
        while let Some((id, length)) = pending.pop() {
            let node = &self.nodes[id];
            line.truncate(length);
            if id != root {
                let Frame { name, kind } = &self.frames[node.frame.index()];
                line.extend([if length > 0 { ";" } else { "" }, name, (folding.suffix)(*kind)]);
            }
            let [mut base, mut main] = node.own;
            let first_child = pending.len();
            for &child in &node.children {
                let samples = self.total(child, Run::Main);
                if samples >= folding.fewest_samples || id == root {
                    pending.push((child, line.len()));
                } else {
                    base += samples;
                    main += samples;
                }
            }
            pending[first_child..].sort_by(|one, other| self.name(other.0).cmp(self.name(one.0)));
            if folding.has_base && base + main > 0 {
                writeln!(out, "{line} {base} {main}")?;
            } else if main > 0 {
                writeln!(out, "{line} {main}")?;
            }
        }
        Ok(())
    }
}
