//! Injects a made-up source, and asks readers other than ours what each address is called.

use std::fs;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};

use crate::support::*;

/// Later than every made-up record.
pub const LATE: u64 = at(900);

pub struct Seen {
    /// Invalid UTF-8 is replaced.
    pub names: Vec<String>,
    /// `path:line`, or empty.
    pub lines: Vec<String>,
    /// The name of the function that is inlined there, or empty.
    pub inlined: Vec<String>,
    pub scratch: Scratch,
    pub injected: Injected,
}

/// Samples `CODE` plus each offset.
pub fn dump(dump: &Dump, offsets: &[u64]) -> Seen {
    file(&dump.file_name(), &dump.bytes(), offsets)
}

pub fn file(name: &str, bytes: &[u8], offsets: &[u64]) -> Seen {
    timed(name, bytes, Layout::default(), &late(offsets))
}

/// Each sample is a time and an offset from `CODE`.
pub fn timed(name: &str, bytes: &[u8], layout: Layout, samples: &[(u64, u64)]) -> Seen {
    within(Scratch::new(), &[], name, bytes, layout, samples)
}

/// Like [`dump`], with these flags and among the files of `scratch`.
pub fn dump_in(scratch: Scratch, flags: &[&str], dump: &Dump, offsets: &[u64]) -> Seen {
    within(scratch, flags, &dump.file_name(), &dump.bytes(), Layout::default(), &late(offsets))
}

fn late(offsets: &[u64]) -> Vec<(u64, u64)> {
    offsets.iter().zip(LATE..).map(|(offset, time)| (time, *offset)).collect()
}

fn within(
    scratch: Scratch,
    flags: &[&str],
    name: &str,
    bytes: &[u8],
    layout: Layout,
    samples: &[(u64, u64)],
) -> Seen {
    let is_x86 = layout.arch == Some("x86_64");
    let mut recording = Recording::with(layout);
    if name.starts_with("jit-") {
        recording.jit_process(PID);
    } else {
        recording.exec(PID, at(0), "jit").anon(PID, at(0) + 1000, CODE, CODE_SIZE);
    }
    for (time, offset) in samples {
        recording.sample(PID, *time, CODE + offset);
    }
    recording.write(scratch.path("perf.data"));
    scratch.write(name, bytes);
    let injected = scratch.inject(flags);
    let output = injected.data();
    let mappings = output.mappings();
    // `--by-function` changes a sample's address, which is its first field.
    let addresses = output.samples().into_iter().map(|it| output.endian.u64(&it.body, 0));
    let (names, lines, inlined) = samples
        .iter()
        .zip(addresses)
        .map(|(&(time, _), ip)| look_up(&mappings, time, ip))
        .collect();
    let seen = Seen { names, lines, inlined, scratch, injected };
    if is_x86 && let Some(perf) = perf_if_any() {
        assert_eq!(perf.names(&seen.injected.output), seen.names, "perf and the ELF files differ");
        let lines = perf.lines(&seen.injected.output).into_iter().map(Option::unwrap_or_default);
        assert_eq!(lines.collect::<Vec<_>>(), seen.lines, "perf and the addr2line crate differ");
    }
    seen
}

fn look_up(mappings: &[Mapping], time: u64, ip: u64) -> (String, String, String) {
    let holds = |it: &&Mapping| it.time <= time && (it.start..it.start + it.size).contains(&ip);
    let mapping = mappings.iter().filter(holds).max_by_key(|it| it.time).unwrap();
    let path = mapping.path_text();
    if !path.ends_with(".so") {
        return (UNKNOWN.to_owned(), String::new(), String::new());
    }
    let bytes = fs::read(&path).unwrap();
    let elf = object::File::parse(&*bytes).unwrap();
    let address = address_at(&elf, ip - mapping.start + mapping.offset);
    let symbol = elf.symbols().find(|symbol| {
        let start = symbol.address() & !u64::from(elf.architecture() == object::Architecture::Arm);
        (start..start + symbol.size()).contains(&address)
    });
    let name =
        symbol.map_or(UNKNOWN.into(), |it| String::from_utf8_lossy(it.name_bytes().unwrap()));
    let loader = addr2line::Loader::new(&path).unwrap();
    let place = loader.find_location(address).unwrap().and_then(|it| it.file.zip(it.line));
    let place = place.map(|(file, line)| format!("{file}:{line}")).unwrap_or_default();
    let mut frames = loader.find_frames(address).unwrap();
    let innermost = frames.next().unwrap().and_then(|frame| frame.function);
    let inlined = innermost.filter(|_| frames.next().unwrap().is_some());
    let inlined = inlined.map(|function| function.raw_name().unwrap().into_owned());
    (name.into_owned(), place, inlined.unwrap_or_default())
}

/// The address that a file offset is loaded at.
fn address_at(elf: &object::File, offset: u64) -> u64 {
    let address = elf.segments().find_map(|segment| {
        let inside = offset.checked_sub(segment.file_range().0)?;
        (inside < segment.size()).then_some(segment.address() + inside)
    });
    address.unwrap_or(offset)
}

impl Seen {
    /// Requires exactly these repairs, and no warning.
    #[track_caller]
    pub fn repaired(&self, codes: &[&str]) {
        let repairs = self.injected.json["sources"][0]["repairs"].as_array().unwrap();
        assert_eq!(
            repairs.iter().map(|it| it["code"].as_str().unwrap()).collect::<Vec<_>>(),
            codes
        );
        // Tests sample the gaps between functions on purpose.
        let mut warnings = self.injected.warnings();
        warnings.retain(|code| *code != "unreported-code");
        assert!(warnings.is_empty(), "{}", self.injected.stderr);
    }

    /// Requires a warning that has each of `parts`.
    #[track_caller]
    pub fn warned(&self, code: &str, parts: &[&str]) {
        let message = self.injected.warning(code);
        assert!(
            parts.iter().all(|part| message.contains(part)),
            "{message} lacks one of {parts:?}"
        );
    }

    /// The code in each ELF file that has any, by file name.
    pub fn code(&self) -> Vec<Vec<u8>> {
        let text = |path| {
            let bytes = fs::read(path).unwrap();
            let elf = object::File::parse(&*bytes).unwrap();
            Some(elf.section_by_name(".text")?.data().unwrap().to_vec())
        };
        self.scratch.elves().into_iter().filter_map(text).collect()
    }
}

/// A function of `size` bytes at `CODE + offset`, after its lines. Rows count from its start.
pub fn function<F: AsRef<[u8]>>(
    dump: &mut Dump,
    offset: u64,
    size: usize,
    name: &str,
    rows: &[(i64, i32, F)],
) {
    table(dump, offset, rows);
    dump.load(at(1), CODE + offset, name, &vec![0x90; size]);
}

pub fn table<F: AsRef<[u8]>>(dump: &mut Dump, offset: u64, rows: &[(i64, i32, F)]) {
    let start = CODE + offset;
    let rows: Vec<_> = rows
        .iter()
        .map(|(row, line, file)| (start.wrapping_add_signed(*row), *line, file))
        .collect();
    dump.lines(at(1), start, &rows);
}
