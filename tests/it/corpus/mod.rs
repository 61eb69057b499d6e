//! Real recordings of many runtimes, from `../shared/corpus`. Its checkers read the dumps on their
//! own and compare them with what stock perf prints, in every mode.

mod annotation;
mod clocks;
mod damage;
mod frames;
mod hotspot;
mod lines;

use std::fs;

use crate::support::*;

/// Injects the recordings of a case in each mode, and hands each result to `judge`.
fn in_every_mode(name: &str, judge: impl Fn(&Case, &Perf, &str, &Injected)) {
    let oldest_reader = if name.starts_with("perf612-") { (6, 12) } else { (0, 0) };
    judge_in_every_mode(&Case::unpack(name), oldest_reader, judge);
}

fn judge_in_every_mode(
    case: &Case,
    oldest_reader: (u32, u32),
    judge: impl Fn(&Case, &Perf, &str, &Injected),
) {
    let entries = fs::read_dir(case.dir()).unwrap().map(|entry| entry.unwrap().file_name());
    let mut inputs: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    inputs.retain(|name| name.starts_with("perf.data"));
    assert!(!inputs.is_empty());

    for input in &inputs {
        for mode in COMPILATION_MODES {
            let elf_dir = case.path("elves");
            let flags = [mode, &["--elf-dir", elf_dir.to_str().unwrap()]].concat();
            let injected = case.inject_as(input, "out", &flags);
            for perf in readers(mode, oldest_reader) {
                println!("{input} {mode:?} {perf:?}");
                judge(case, perf, input, &injected);
            }
            fs::remove_dir_all(elf_dir).unwrap();
        }
    }
}

/// The perfs that judge `mode` and can read the case, or else the newest.
fn readers(mode: &[&str], oldest: (u32, u32)) -> Vec<&'static Perf> {
    let mut readers = perfs_for(mode);
    readers.retain(|perf| perf.version >= oldest);
    if readers.is_empty() {
        readers.extend(perfs().iter().rfind(|perf| perf.version >= oldest));
    }
    // The checkers judge no unwound frames, so the two unwinders' builds would tell the same.
    readers.dedup_by_key(|perf| perf.version);
    readers
}

/// One test for each case, named after it.
macro_rules! cases {
    ($check:ident: $($case:ident)+) => {
        mod $check {
            $(
                #[test]
                fn $case() {
                    super::$check(&stringify!($case).replace('_', "-"));
                }
            )+
        }
    };
}

use cases;
