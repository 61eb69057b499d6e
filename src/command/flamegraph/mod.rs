//! Draws the stacks of a recording, or their change since another. Stock perf gives the names.

mod perf_script;
mod svg;
mod tree;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::tree::{Kind, NodeId, Run, Tree};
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
        let mut access = check(&request.recording)?;
        let mut title = shown(&request.recording);
        let mut tree = Tree::default();
        if let Some(base) = &request.base {
            access = access.and(check(base)?);
            title = format!("{title} compared with {}", shown(base));
            perf_script::read(request, base, &mut tree, Run::Base)?;
        }
        let without_jit = perf_script::read(request, &request.recording, &mut tree, Run::Main)?;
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

    pub fn write_svg(&self, out: &mut dyn Write) -> io::Result<()> {
        svg::write(&self.tree, self.root, &self.title, self.has_base, out)
    }
}

/// Our own reader says better than perf what is wrong with a file.
fn check(path: &Path) -> Result<Access> {
    if PathKind::of(path).is_open() {
        let advice = "save the recording in a file first";
        return Err(Error::new(ErrorKind::WrongFormat, path, "is a stream", advice));
    }
    let input = Input::open(path)?;
    Recording::read(&input)?;
    Ok(input.access())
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
