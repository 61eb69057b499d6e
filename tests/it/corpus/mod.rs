//! Real recordings of many runtimes, from `../shared/corpus`. Its checkers read the dumps on their
//! own and compare them with what stock perf prints, in every mode and with every perf.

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

    // The checkers judge no unwound frames, so the two unwinders' builds would tell the same.
    let mut perfs: Vec<_> = perfs().iter().filter(|perf| perf.version >= oldest_reader).collect();
    perfs.dedup_by_key(|perf| perf.version);

    for input in &inputs {
        for mode in MODES {
            let elf_dir = case.path("elves");
            let flags = [mode, &["--elf-dir", elf_dir.to_str().unwrap()]].concat();
            let injected = case.inject_as(input, "out", &flags);
            for perf in &perfs {
                println!("{input} {mode:?} {perf:?}");
                judge(case, perf, input, &injected);
            }
            fs::remove_dir_all(elf_dir).unwrap();
        }
    }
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
