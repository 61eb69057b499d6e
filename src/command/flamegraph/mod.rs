//! Draws the stacks of a recording, or their change since another. Stock perf gives the names.

mod abridged;
mod perf_script;
#[cfg(feature = "cli")]
mod svg;
mod tree;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::abridged::Stacks;
#[cfg(fuzzing)]
pub use self::perf_script::fold_text;
use self::tree::{FrameId, Kind, NodeId, Run, Tree};
use crate::api::{Code, Error, ErrorKind, Result, Warning};
use crate::os::{Access, PathKind};
use crate::read::recording::{Input, Recording};
use crate::util::{counted, shown};

pub struct Request {
    pub recording: PathBuf,
    pub base: Option<PathBuf>,
    pub perf: PathBuf,
    pub symfs: Option<PathBuf>,
    pub event: Option<String>,
    pub is_jit_only: bool,
}

pub struct Graph {
    tree: Tree,
    /// The node of the event that is drawn.
    root: NodeId,
    title: String,
    has_base: bool,
    /// That of the recordings, which bounds the output's.
    pub access: Access,
    pub warnings: Vec<Warning>,
    /// What was left out.
    pub notes: Vec<String>,
}

/// A folder that `record` or `bundle` made stands for its recording.
pub fn recording_in(path: PathBuf) -> PathBuf {
    let inside = path.join("perf.data");
    if inside.exists() { inside } else { path }
}

impl Graph {
    pub fn read(request: &Request) -> Result<Self> {
        let mut tree = Tree::default();
        let (mut access, without_jit) = add_run(request, &request.recording, Run::Main, &mut tree)?;
        let mut title = shown(&request.recording);
        if let Some(base) = &request.base {
            access = access.and(add_run(request, base, Run::Base, &mut tree)?.0);
            title = format!("{title} compared with {}", shown(base));
        }
        let root = choose_event(request, &tree)?;

        let mut notes = Vec::new();
        for other in tree.events().filter(|&event| event != root && request.event.is_none()) {
            notes.push(format!("{} is left out; draw it with --event", tree.name(other)));
        }
        if without_jit > 0 {
            notes.push(format!("{} without a JIT frame left out", counted(without_jit, "sample")));
        }
        let warnings = Vec::from_iter(missing_names(&tree, &request.recording));
        Ok(Self { tree, root, title, has_base: request.base.is_some(), access, warnings, notes })
    }

    pub fn samples(&self) -> u64 {
        self.tree.total(self.root, Run::Main)
    }

    /// A line for each stack, with its samples, which follow those of any base.
    pub fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        self.tree.fold(self.root, &tree::Folding::whole(self.has_base), out)
    }

    #[cfg(feature = "cli")]
    pub fn write_svg(&self, out: &mut dyn Write) -> io::Result<()> {
        svg::write(&self.tree, self.root, &self.title, self.has_base, out)
    }
}

/// Gives the recording's permissions, and how many samples were left out for want of a JIT frame.
fn add_run(request: &Request, path: &Path, run: Run, tree: &mut Tree) -> Result<(Access, u64)> {
    if PathKind::of(path).is_open() {
        let advice = "save the recording in a file first";
        return Err(Error::new(ErrorKind::WrongFormat, path, "is a stream", advice));
    }
    let input = Input::open(path)?;
    let (copy, mut stacks) = Stacks::abridge(&Recording::read(&input)?)?.unzip();
    let mut printed = perf_script::read(request, path, copy.zip(stacks.as_mut()), tree)?;
    let stacks = stacks.unwrap_or_default();
    if !stacks.are_all_named() {
        printed = perf_script::read(request, path, None, tree)?;
    }

    let mut without_jit = 0;
    for ((head, frames), samples) in printed.whole {
        without_jit += add_stack(request, tree, head, frames.into_iter().rev(), (run, samples));
    }
    for ((head, stack), samples) in printed.abridged {
        without_jit += add_stack(request, tree, head, stacks.frames(stack).rev(), (run, samples));
    }
    Ok((input.access(), without_jit))
}

/// Tells how many of the samples it left out.
fn add_stack(
    request: &Request,
    tree: &mut Tree,
    [event, thread]: [FrameId; 2],
    frames: impl Iterator<Item = FrameId>,
    (run, samples): (Run, u64),
) -> u64 {
    if !request.is_jit_only {
        tree.add([event, thread].into_iter().chain(frames), run, samples);
        return 0;
    }
    let is_jit = |&frame: &FrameId| matches!(tree.kind(frame), Kind::Jit | Kind::UnnamedJit);
    let frames: Vec<_> = frames.filter(is_jit).collect();
    if frames.is_empty() {
        return samples;
    }
    tree.add([event].into_iter().chain(frames), run, samples);
    0
}

/// The one that was asked for, or else the one with the most samples.
fn choose_event(request: &Request, tree: &Tree) -> Result<NodeId> {
    let is_wanted = |&event: &NodeId| {
        let name = tree.name(event);
        let bare = name.split([':', '/']).next();
        tree.total(event, Run::Main) > 0
            && request.event.as_deref().is_none_or(|wanted| wanted == name || Some(wanted) == bare)
    };
    let chosen = tree.events().filter(is_wanted).max_by_key(|&event| tree.total(event, Run::Main));
    let Some(event) = chosen else {
        let names: Vec<_> = tree.events().map(|event| tree.name(event)).collect();
        let (cause, advice) = match &request.event {
            Some(event) if !names.is_empty() => {
                (format!("has no samples of {event}"), format!("choose among {}", names.join(", ")))
            }
            _ if request.is_jit_only => {
                ("has no samples with a JIT frame".into(), "leave out --jit-only".into())
            }
            _ => ("has no samples".into(), "record a longer run".into()),
        };
        return Err(Error::new(ErrorKind::WrongFormat, &request.recording, &cause, &advice));
    };
    if let Some(base) = &request.base
        && tree.total(event, Run::Base) == 0
    {
        let cause = format!("has no samples of {} to compare with", tree.name(event));
        return Err(Error::new(ErrorKind::WrongFormat, base, &cause, "record both runs alike"));
    }
    Ok(event)
}

fn missing_names(tree: &Tree, recording: &Path) -> Option<Warning> {
    let is_nameless = tree.has(Kind::UnnamedJit) && !tree.has(Kind::Jit);
    let advice =
        "draw the recording that jitinject wrote, with its ELF files in place or under --symfs";
    is_nameless.then(|| {
        Warning::about(Code::NO_JIT_CODE, recording, "perf names none of its JIT code", advice)
    })
}
