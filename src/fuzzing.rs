//! Entry points for the fuzz targets in `tests/fuzz`. Each panics if a promise is broken.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, io};

use object::Object;

use crate::api::Options;
use crate::command::inspect::inspect;
use crate::format::instructions::InstructionSet;
use crate::inject;
use crate::model::{Function, Recorded};
use crate::os::Mapped;
use crate::read::jit_file::{Format, Parsed};
use crate::read::recording::{Input, Recording};
use crate::resolve::symbols::FileSymbols;
use crate::util::Endian;
use crate::write::elf::{Contents, ElfFile, Kind, Member, first_offset};

/// Parts an input into files.
const SEPARATOR: &[u8] = b"\n-8<-\n";
const JIT_FILE_NAMES: [&str; 3] = ["jit-5000000.dump", "perf-5000000.map", "5000000.dump"];
/// No input of the fuzzer's sizes may cause more output than this.
const OUTPUT_BYTES: u64 = 16 << 20;

/// An empty folder. All work stays on this thread, so that an input always covers the same code.
fn scratch() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
        env::temp_dir().join(format!("jitinject-fuzz-{}", std::process::id()))
    });
    let _ = fs::remove_dir_all(&*FOLDER);
    fs::create_dir(&*FOLDER).unwrap();
    &FOLDER
}

fn split(bytes: &[u8]) -> Vec<&[u8]> {
    let mut start = 0;
    let ends = memchr::memmem::find_iter(bytes, SEPARATOR).take(8).chain([bytes.len()]);
    ends.map(|end| &bytes[std::mem::replace(&mut start, end + SEPARATOR.len())..end]).collect()
}

fn write_recording(folder: &Path, main: &[u8], parts: &[&[u8]]) -> PathBuf {
    let path = folder.join("perf.data");
    if parts.is_empty() {
        fs::write(&path, main).unwrap();
        return path;
    }
    fs::create_dir(&path).unwrap();
    fs::write(path.join("data"), main).unwrap();
    for (number, part) in parts.iter().enumerate() {
        fs::write(path.join(format!("data.{number}")), part).unwrap();
    }
    path
}

/// A recording in any form. Files after the first make it a directory.
pub fn recording(bytes: &[u8]) {
    let files = split(bytes);
    let Ok(input) = Input::open(&write_recording(scratch(), files[0], &files[1..])) else { return };
    let Ok(recording) = Recording::read(&input) else { return };
    for span in &recording.spans {
        recording.walk(span, |_, _, _| Ok(())).expect("what was read once can be read again");
    }
    recording.sampled_files().expect("what was read once can be read again");
}

pub fn jitdump(bytes: &[u8]) {
    jit_file(bytes, JIT_FILE_NAMES[0], Format::Jitdump);
}

pub fn perf_map(bytes: &[u8]) {
    jit_file(bytes, JIT_FILE_NAMES[1], Format::PerfMap);
}

/// A JVM's log of its compiled methods, and then its map.
pub fn code_log(bytes: &[u8]) {
    let files = split(bytes);
    let Some(log) = crate::runtime::CodeLog::parse(files[0]) else { return };
    let lines = crate::format::perf_map::lines(files[files.len() - 1]);
    let entries = lines.filter_map(|line| line.entry);
    log.last_frees(entries.map(|it| (it.start..it.start.saturating_add(it.size), it.name)))
        .for_each(drop);
}

/// The CFI of a native binary. That of a dump is reached through `pipeline`.
pub fn cfi(bytes: &[u8]) {
    crate::resolve::stacks::fuzzing::cfi(bytes);
}

/// Machine code, as that of each instruction set.
pub fn instructions(code: &[u8]) {
    for set in [InstructionSet::X86_64, InstructionSet::Aarch64, InstructionSet::Riscv64] {
        set.each_branch(code, |branch| {
            let old = &code[branch.at..][..branch.len];
            let mut new = old.to_vec();
            assert!(branch.relink(&mut new, branch.target - branch.at as i64) && new == old);
        });
    }
}

/// What `perf script` prints.
pub fn perf_script(text: &[u8]) {
    let folded = crate::command::flamegraph::fold_text(text).unwrap();
    for line in String::from_utf8(folded).unwrap().lines() {
        assert!(!line.contains(char::is_control));
        assert!(line.rsplit_once(' ').unwrap().1.parse::<u64>().unwrap() > 0);
    }
}

pub fn oprofile(bytes: &[u8]) {
    jit_file(bytes, JIT_FILE_NAMES[2], Format::Oprofile);
}

fn jit_file(bytes: &[u8], name: &str, kind: Format) {
    let path = scratch().join(name);
    fs::write(&path, bytes).unwrap();
    let recorded = Recorded { arch: None, endian: Endian::NATIVE };
    let Ok(parsed) = Parsed::read(Mapped::open(&path).unwrap(), kind, recorded) else { return };
    let symbols = FileSymbols::survey(&parsed.file, &parsed.functions, parsed.runtime(&[]));
    parsed.functions.iter().for_each(|function| check_function(&symbols, function));
    let Ok(inspection) = inspect(&Options::new(&path)) else { return };
    let mut text = Vec::new();
    let mut json = Vec::new();
    inspection.write_text(&mut text, true).unwrap();
    crate::util::json::write(&mut json, &inspection.document(true)).unwrap();
    assert!(
        String::from_utf8(text).unwrap().chars().all(|shown| shown == '\n' || !shown.is_control())
    );
    serde_json::from_slice::<serde_json::Value>(&json).unwrap();
}

/// Checks what the model says of a function, and that its ELF can be read.
fn check_function(symbols: &FileSymbols, function: &Function) {
    let name = symbols.name(function);
    let code = symbols.file.code(function);
    let lines = symbols.lines(function);
    assert!(!function.range().is_empty() && !name.is_empty() && !name.contains(&0));
    assert!(code.is_none_or(|code| code.len() == function.size as usize));
    assert!(lines.rows.is_sorted_by(|a, b| a.offset < b.offset));
    for row in &lines.rows {
        assert!(row.offset < function.size);
        assert!(row.file.map_or(row.line.is_none(), |file| !lines.files[file as usize].is_empty()));
    }
    let members = [Member {
        offset: first_offset(code.is_some()),
        address: function.start,
        size: function.size,
        name,
        code,
        is_thumb: function.is_thumb,
        generation: 0,
        has_lines: !lines.rows.is_empty(),
        unwind_entries: symbols.file.unwind_entries(function),
        calls: None,
    }];
    let mut elf = io::Cursor::new(Vec::new());
    let (target, lines_of) = (symbols.file.target, &|_| lines.clone());
    let contents = Contents { target, members: &members, lines_of, neighbours: &[] };
    ElfFile::build(&Kind::Single { number: 0 }, &contents).unwrap().write_to(&mut elf).unwrap();
    assert!(object::File::parse(&elf.get_ref()[..]).unwrap().symbols().next().is_some());
}

/// A byte of options, then a recording, a jitdump, a perf map, an OProfile dump and any `data.N`.
pub fn pipeline(bytes: &[u8]) {
    let Some((&flags, rest)) = bytes.split_first() else { return };
    let folder = scratch();
    let files = split(rest);
    let options =
        Options::new(write_recording(folder, files[0], files.get(4..).unwrap_or_default()));
    for (name, bytes) in JIT_FILE_NAMES.iter().zip(&files[1..]) {
        fs::write(folder.join(name), bytes).unwrap();
    }
    check_run(options, flags, folder);
}

/// A byte of options, then a recording, V8's dump, the script that it names, that one's map and
/// V8's log.
pub fn javascript(bytes: &[u8]) {
    let Some((&flags, rest)) = bytes.split_first() else { return };
    let folder = scratch();
    let files = split(rest);
    let mut options = Options::new(write_recording(folder, files[0], &[]));
    let names = [JIT_FILE_NAMES[0], "app.js", "app.js.map", "isolate-0x1-5000000-v8.log"];
    for (name, bytes) in names.iter().zip(&files[1..]) {
        fs::write(folder.join(name), bytes).unwrap();
    }
    options.source_maps = true;
    options.jit_dirs = vec![folder.to_owned()];
    check_run(options, flags, folder);
}

fn check_run(mut options: Options, flags: u8, folder: &Path) {
    options.only_sampled = flags & 1 != 0;
    options.pack = flags & 2 != 0;
    options.by_function = flags & 4 != 0;
    options.elf_dir = Some(folder.join("elfs"));
    let output = crate::command::inject::output_path(&options);
    let report = match inject(&options) {
        Ok(report) => report,
        Err(error) => {
            assert!(error.path().starts_with(&options.input) && !output.exists(), "{error}");
            return;
        }
    };
    let input = Input::open(&output).unwrap();
    let written = Recording::read(&input).unwrap();
    assert!(written.losses.is_empty());
    assert_eq!(written.samples, report.samples.total);
    assert!(size_of_tree(folder).unwrap() < OUTPUT_BYTES);
}

fn size_of_tree(path: &Path) -> io::Result<u64> {
    match fs::symlink_metadata(path)? {
        metadata if metadata.is_dir() => {
            fs::read_dir(path)?.map(|entry| size_of_tree(&entry?.path())).sum()
        }
        // Holes cost nothing.
        metadata => Ok(metadata.blocks() * 512),
    }
}
