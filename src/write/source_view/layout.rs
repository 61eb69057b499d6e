//! Gathers the compilations' parts by source function, and gives each site its frames.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use index_vec::IndexVec;
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::addresses::{Addresses, Innermost};
use super::compilation::{Compilation, Node};
use super::image::{Frame, FrameId, FxIndexSet, Image, Place, SourceFunction};
use super::sites::Site;
use crate::model::{Row, Target};
use crate::resolve::calls::{Call, Calls};
use crate::resolve::symbols::Symbols;
use crate::util::limits;

/// So many compilations have their lines decoded at a time.
const BATCH: usize = 256;
/// The most frames that one address becomes. HotSpot, which inlines deepest, stops near 100.
const MOST_DEPTH: u16 = 256;

/// `sites` are sorted. `None` if there are none.
pub fn link(sites: &[Site], symbols: &Symbols, calls: &Calls) -> Option<(Image, Addresses)> {
    let by_load: Vec<&[Site]> = sites.chunk_by(|a, b| a.load == b.load).collect();
    let mut linker = Linker {
        target: commonest_target(&by_load, symbols)?,
        functions: IndexMap::default(),
        files: FxIndexSet::default(),
        callees: FxIndexSet::default(),
        frames: IndexVec::new(),
        innermost: Innermost::default(),
    };
    let mut room = limits::IMAGE_CODE_BYTES;
    let mut left_without_code = 0;
    let mut decoded = Vec::new();
    // Linking takes one core, so each batch is decoded while the one before is linked.
    for batch in by_load.chunks(BATCH).chain([&[][..]]) {
        let mut parts = Vec::new();
        for &sites in batch {
            let code = sampled_code(sites, symbols, linker.target);
            let fits = code.is_none_or(|code| code.len() <= room);
            left_without_code += u64::from(!fits);
            let code = if fits { code } else { None };
            room -= code.map_or(0, <[u8]>::len);
            parts.push((sites, code));
        }
        let target = linker.target;
        let decode = |(sites, code)| Compilation::new(sites, code, symbols, calls, target);
        ((), decoded) = rayon::join(
            || decoded.into_iter().for_each(|compilation| linker.add(&compilation, symbols)),
            || parts.into_par_iter().map(decode).collect(),
        );
    }
    let mut jit_files: Vec<_> =
        by_load.iter().map(|sites| symbols.jit_code.jit_file_id(sites[0].load)).collect();
    jit_files.dedup();
    let Linker { target, functions, files, callees, frames, innermost } = linker;
    let mut image = Image { target, jit_files, left_without_code, functions, files, callees };
    image.place_functions();
    let addresses = Addresses::new(&image, frames, innermost);
    Some((image, addresses))
}

/// An image is for one machine, while a recording can have 32-bit and 64-bit processes.
fn commonest_target(by_load: &[&[Site]], symbols: &Symbols) -> Option<Target> {
    let mut counts = BTreeMap::new();
    for sites in by_load {
        *counts.entry(symbols.file(sites[0].load).target).or_insert(0) += sites.len();
    }
    Some(counts.into_iter().max_by_key(|&(_, count)| count)?.0)
}

/// The code of a compilation, if it is known, is for `target` and was sampled.
fn sampled_code<'a>(sites: &[Site], symbols: &Symbols<'a>, target: Target) -> Option<&'a [u8]> {
    let load = sites.iter().find(|site| site.is_sampled)?.load;
    let file = symbols.file(load);
    if file.target == target { file.code(&symbols.jit_code.functions[load]) } else { None }
}

struct Linker {
    target: Target,
    functions: IndexMap<Vec<u8>, SourceFunction, FxBuildHasher>,
    files: FxIndexSet<Vec<u8>>,
    callees: FxIndexSet<(Option<Vec<u8>>, u32)>,
    frames: IndexVec<FrameId, Frame>,
    innermost: Innermost,
}

/// Where the parts of one compilation have gone.
struct Linked<'a> {
    compilation: &'a Compilation<'a>,
    /// The image's index of each of its files.
    files: Vec<u32>,
    /// The image's index of each of its functions so far, by their first nodes.
    functions: FxHashMap<Node, u32>,
    /// Where each of its excerpts starts in its function.
    starts: FxHashMap<Node, u32>,
    /// For each inlined call that has been needed, the frame that makes the call.
    callers: Vec<Option<FrameId>>,
}

impl Linker {
    fn add(&mut self, compilation: &Compilation, symbols: &Symbols) {
        let files = compilation.lines.files.iter().map(|file| self.file_index(file)).collect();
        let mut linked = Linked {
            compilation,
            files,
            functions: FxHashMap::default(),
            starts: FxHashMap::default(),
            callers: vec![None; compilation.lines.inlined.len()],
        };
        for (&node, excerpt) in &compilation.excerpts {
            let index = self.function_index(&mut linked, node) as usize;
            self.functions[index].is_thumb = symbols.jit_code.functions[compilation.load].is_thumb;
            let start = self.functions[index].append(excerpt, &linked.files);
            linked.starts.insert(node, start);
            for mut branch in excerpt.exits.iter().copied() {
                let callee = self.callee_index(compilation.call_to(branch.target));
                branch.at += start as usize;
                self.functions[index].exits.push((branch, callee));
            }
        }
        let sites = compilation.sites;
        let frames: Vec<_> =
            sites.iter().map(|&site| self.innermost_frame(&mut linked, site)).collect();
        self.innermost.add(sites, &frames);
    }

    fn innermost_frame(&mut self, linked: &mut Linked, site: Site) -> FrameId {
        let Row { file, line, inlined: node, .. } = linked.compilation.row_at(site.offset);
        let first = linked.compilation.first_of(node);
        let function = self.function_index(linked, node);
        let place = match linked.compilation.excerpts.get(&first) {
            Some(excerpt) if site.is_sampled => {
                Place::Code(linked.starts[&first] + excerpt.offset_of(site.offset))
            }
            _ => {
                let placeholder = self.placeholder(linked, node, file, line);
                if site.is_sampled { Place::Line(placeholder) } else { Place::Call(placeholder) }
            }
        };
        let caller = self.caller_of(linked, node);
        self.push_frame(function, place, caller)
    }

    /// The frame of the function that `node` was inlined into, at the line of that call.
    fn caller_of(&mut self, linked: &mut Linked, node: Node) -> Option<FrameId> {
        let inlined = &linked.compilation.lines.inlined;
        let mut missing = Vec::new();
        let mut next = node;
        while let Some(index) = next
            && linked.callers[index as usize].is_none()
        {
            missing.push(index as usize);
            next = linked.compilation.parent_of(index);
        }
        let mut caller = next.and_then(|index| linked.callers[index as usize]);
        for index in missing.into_iter().rev() {
            let parent = linked.compilation.parent_of(index as u32);
            let call = inlined[index].call;
            let function = self.function_index(linked, parent);
            let placeholder = self.placeholder(linked, parent, call.file, call.line);
            caller = Some(self.push_frame(function, Place::Call(placeholder), caller));
            linked.callers[index] = caller;
        }
        caller
    }

    /// A frame beyond the limit takes the place of its caller, so a chain keeps both its ends.
    fn push_frame(&mut self, function: u32, place: Place, caller: Option<FrameId>) -> FrameId {
        let (caller, depth) = match caller.map(|id| &self.frames[id]) {
            None => (None, 1),
            Some(outer) if outer.depth < MOST_DEPTH => (caller, outer.depth + 1),
            Some(outer) => (outer.caller, outer.depth),
        };
        self.frames.push(Frame { function, place, caller, depth })
    }

    fn placeholder(
        &mut self,
        linked: &mut Linked,
        node: Node,
        file: Option<u32>,
        line: Option<NonZeroU32>,
    ) -> u32 {
        let (file, line) = linked.compilation.position(node, file, line);
        let file = file.map(|index| linked.files[index as usize]);
        let function = self.function_index(linked, node);
        self.functions[function as usize].placeholders.insert_full((file, line)).0 as u32
    }

    fn function_index(&mut self, linked: &mut Linked, node: Node) -> u32 {
        let compilation = linked.compilation;
        *linked.functions.entry(compilation.first_of(node)).or_insert_with(|| {
            let name = compilation.name_of(node);
            let known = self.functions.get_index_of(name);
            known.unwrap_or_else(|| self.functions.insert_full(name.into(), Default::default()).0)
                as u32
        })
    }

    fn callee_index(&mut self, call: Option<&Call>) -> u32 {
        let callee =
            call.map_or((None, 0), |call| (call.name.as_deref().map(Vec::from), call.offset));
        self.callees.insert_full(callee).0 as u32
    }

    fn file_index(&mut self, path: &[u8]) -> u32 {
        let known = self.files.get_index_of(path);
        known.unwrap_or_else(|| self.files.insert_full(path.to_vec()).0) as u32
    }
}
