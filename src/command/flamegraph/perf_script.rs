//! Runs `perf script`, and reads its stacks.
//!
//! A sample is a line `THREAD TID EVENT:`, and then a line `ADDRESS SYMBOL (FILE)` after a tab for
//! each frame. Without a call chain, the one frame is on the first line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use indexmap::IndexMap;
use memchr::{memchr, memmem};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Request;
use super::abridged::Stacks;
use super::tree::{FrameId, Kind, Tree};
use crate::api::{Error, ErrorKind, Result};
use crate::util::printable;

/// perf cuts chains at 127 frames unless it is told more, and none can be longer than this.
const MOST_FRAMES: &str = "8192";
const UNKNOWN: &[u8] = b"[unknown]";
const LONGEST_COMPLAINT: u64 = 4096;

/// What perf printed, each with how often. A head is an event and a thread.
#[derive(Default)]
pub struct Printed {
    /// By head, and then by frames from the innermost.
    pub whole: IndexMap<([FrameId; 2], Vec<FrameId>), u64, FxBuildHasher>,
    /// By head, and then by the number of a stack of the abridged recording.
    pub abridged: IndexMap<([FrameId; 2], u32), u64, FxBuildHasher>,
}

/// Reads `recording`, or else its abridged `copy`. The frames are entered in `tree`.
pub fn read(
    request: &Request,
    recording: &Path,
    copy: Option<(File, &mut Stacks)>,
    tree: &mut Tree,
) -> Result<Printed> {
    let mut command = Command::new(&request.perf);
    // With inlined frames, perf would read the debug data of every native binary, for minutes.
    command.args(["script", "--no-inline", "--max-stack", MOST_FRAMES]);
    command.args(["-F", "comm,tid,event,ip,sym,dso", "-i"]);
    let (file, stacks) = copy.unzip();
    match file {
        Some(file) => command.arg("/proc/self/fd/0").stdin(file),
        None => command.arg(recording).stdin(Stdio::null()),
    };
    if let Some(folder) = &request.symfs {
        command.arg("--symfs").arg(folder);
    }
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let cannot_run = |error| {
        let advice = "install perf, or name it with --perf";
        Error::new(ErrorKind::Read, &request.perf, "cannot be run", advice).caused_by(error)
    };
    let mut perf = command.spawn().map_err(cannot_run)?;
    let (stdout, stderr) = (perf.stdout.take(), perf.stderr.take());

    let mut parser = Parser::new(tree, stacks);
    let (parsed, complaint) = thread::scope(|scope| {
        let complaint = scope.spawn(|| stderr.map(first_bytes).unwrap_or_default());
        let parsed = stdout.map_or(Ok(()), |stdout| parser.read(stdout));
        (parsed, complaint.join().unwrap_or_default())
    });
    let status = perf.wait().map_err(cannot_run)?;
    parsed.map_err(cannot_run)?;
    // perf can stop at a record that it does not understand, and still exit with 0.
    if !status.success() || memmem::find(&complaint, b"failed to process").is_some() {
        let complaint = String::from_utf8_lossy(&complaint);
        let words = complaint.split_whitespace().collect::<Vec<_>>().join(" ");
        let cause = format!("perf script failed ({status}): {:.300}", printable(words.as_bytes()));
        let advice = "name the perf that recorded it with --perf";
        return Err(Error::new(ErrorKind::Read, recording, &cause, advice));
    }
    Ok(parser.printed)
}

/// Gives the folded stacks of what perf could have printed.
#[cfg(fuzzing)]
pub fn fold_text(text: &[u8]) -> io::Result<Vec<u8>> {
    let mut tree = Tree::default();
    let mut parser = Parser::new(&mut tree, None);
    parser.read(text)?;
    for ((head, frames), samples) in parser.printed.whole {
        tree.add(head.into_iter().chain(frames.into_iter().rev()), super::Run::Main, samples);
    }
    let mut folded = Vec::new();
    for event in tree.events() {
        tree.fold(event, &super::tree::Folding::whole(false), &mut folded)?;
    }
    Ok(folded)
}

/// Reads the rest too, so that perf never waits.
fn first_bytes(mut stream: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = stream.by_ref().take(LONGEST_COMPLAINT).read_to_end(&mut bytes);
    let _ = io::copy(&mut stream, &mut io::sink());
    bytes
}

struct Parser<'tree> {
    tree: &'tree mut Tree,
    stacks: Option<&'tree mut Stacks>,
    /// By `SYMBOL (FILE)`.
    known: FxHashMap<Box<[u8]>, FrameId>,
    /// The present sample's event and thread, and its frames from the innermost.
    head: Option<[FrameId; 2]>,
    frames: Vec<FrameId>,
    last_address: u64,
    printed: Printed,
}

impl<'tree> Parser<'tree> {
    fn new(tree: &'tree mut Tree, stacks: Option<&'tree mut Stacks>) -> Self {
        let (known, printed) = Default::default();
        Self { tree, stacks, known, head: None, frames: Vec::new(), last_address: 0, printed }
    }

    fn read(&mut self, text: impl Read) -> io::Result<()> {
        let mut text = BufReader::with_capacity(1 << 16, text);
        let mut line = Vec::new();
        while text.read_until(b'\n', &mut line)? > 0 {
            if line.starts_with(b"\t") {
                self.add_frame(&line);
            } else if let Some((thread, event, rest)) = split_head(&line) {
                self.end_sample();
                let thread = if thread.is_empty() { UNKNOWN } else { thread };
                self.head = Some([
                    self.tree.frame(event, Kind::Event),
                    self.tree.frame(thread, Kind::Thread),
                ]);
                self.add_frame(rest);
            }
            line.clear();
        }
        self.end_sample();
        Ok(())
    }

    fn add_frame(&mut self, line: &[u8]) {
        let line = line.trim_ascii();
        let Some(space) = memchr(b' ', line) else { return };
        let text = &line[space + 1..];
        let frame = match self.known.get(text) {
            Some(&frame) => frame,
            None => {
                let (name, kind) = name_and_kind(text);
                let frame = self.tree.frame(&name, kind);
                self.known.insert(text.into(), frame);
                frame
            }
        };
        self.frames.push(frame);
        let digits = str::from_utf8(&line[..space]).unwrap_or_default();
        self.last_address = u64::from_str_radix(digits, 16).unwrap_or(0);
    }

    fn end_sample(&mut self) {
        let frames = std::mem::take(&mut self.frames);
        let Some(head) = self.head.take() else { return };
        if let Some((stacks, (_, asked))) = self.stacks.as_mut().zip(frames.split_last())
            && let Some(stack) = stacks.take(self.last_address, asked)
        {
            *self.printed.abridged.entry((head, stack)).or_default() += 1;
        } else {
            *self.printed.whole.entry((head, frames)).or_default() += 1;
        }
    }
}

/// The thread's name, the event, and what follows. Only the first can hold spaces.
fn split_head(line: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let mut start = 0;
    let mut tid_start = None;
    for word in line.split(u8::is_ascii_whitespace) {
        if let Some((event, tid_start)) = word.strip_suffix(b":").zip(tid_start) {
            return Some((line[..tid_start].trim_ascii(), event, &line[start + word.len()..]));
        }
        if !word.is_empty() {
            let is_tid = word == b"-1" || word.iter().all(u8::is_ascii_digit);
            tid_start = is_tid.then_some(start);
        }
        start += word.len() + 1;
    }
    None
}

/// Both parts of `SYMBOL (FILE)` can hold spaces and brackets, but a file is an absolute path or
/// else one word such as `[vdso]`. A frame without a symbol is called by its file.
fn name_and_kind(text: &[u8]) -> (Vec<u8>, Kind) {
    let text = text.strip_suffix(b")").unwrap_or(text);
    let split = memmem::rfind(text, b" (/").or_else(|| memmem::rfind(text, b" ("));
    let (symbol, path) = split.map_or((text, UNKNOWN), |at| (&text[..at], &text[at + 2..]));
    let file = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
    let is_jit = file.starts_with(b"jitted-")
        || file.starts_with(b"perf-") && file.ends_with(b".map")
        || path == b"//anon";
    if is_jit && symbol == UNKNOWN {
        return (b"[unknown JIT code]".to_vec(), Kind::UnnamedJit);
    }
    let kind = if is_jit {
        Kind::Jit
    } else if is_kernel(path, file) {
        Kind::Kernel
    } else {
        Kind::Native
    };
    if symbol != UNKNOWN {
        return (symbol.to_vec(), kind);
    }
    (if file.starts_with(b"[") { file.to_vec() } else { [b"[", file, b"]"].concat() }, kind)
}

/// A module is shown by its path, or as `[NAME]`.
fn is_kernel(path: &[u8], file: &[u8]) -> bool {
    let of_user_space: [&[u8]; 7] =
        [UNKNOWN, b"[vdso", b"[vsyscall]", b"[stack", b"[heap]", b"[anon", b"[uprobes]"];
    if path.starts_with(b"[") {
        return !of_user_space.iter().any(|name| path.starts_with(name));
    }
    file.starts_with(b"vmlinux")
        || file.starts_with(b"bpf_prog_")
        || file.ends_with(b".ko")
        || memmem::find(file, b".ko.").is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_told_by_their_files() {
        for (text, name, kind) in [
            ("f (/a.js:1) (/my (old) app/jitted-7-1.so)", "f (/a.js:1)", Kind::Jit),
            ("g(int) const (/lib/a b.so (deleted))", "g(int) const", Kind::Native),
            ("[unknown] (/lib/libc.so.6)", "[libc.so.6]", Kind::Native),
            ("[unknown] ([vdso])", "[vdso]", Kind::Native),
            ("schedule ([kernel.kallsyms])", "schedule", Kind::Kernel),
            ("xfs_read (/lib/modules/xfs.ko.zst)", "xfs_read", Kind::Kernel),
        ] {
            assert!(name_and_kind(text.as_bytes()) == (name.into(), kind), "{text}");
        }
    }
}
