//! Real recordings of many runtimes, from `../shared/corpus`. Its checkers read the dumps on their
//! own and compare them with what stock perf prints, in every mode and with every perf.

mod support;

use std::fs;

use support::*;

/// Injects the recordings of a case in each mode, and hands each result to `judge`.
fn in_every_mode(name: &str, judge: impl Fn(&Case, &Perf, &str, &Injected)) {
    let Some(case) = Case::unpack(name) else { return };
    let entries = fs::read_dir(case.dir()).unwrap().map(|entry| entry.unwrap().file_name());
    let mut inputs: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    inputs.retain(|name| name.starts_with("perf.data"));
    assert!(!inputs.is_empty());

    let oldest_reader = if name.starts_with("perf612-") { (6, 12) } else { (0, 0) };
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
                judge(&case, perf, input, &injected);
            }
            fs::remove_dir_all(elf_dir).unwrap();
        }
    }
}

fn frames(name: &str) {
    in_every_mode(name, |case, perf, input, injected| {
        case.check("check-frames", perf, input, "out");
        assert_verdict_agrees_with_perf(perf, injected);
    });
}

fn lines(name: &str) {
    in_every_mode(name, |case, perf, input, _| {
        case.check("check-lines", perf, input, "out");
    });
}

fn assert_verdict_agrees_with_perf(perf: &Perf, injected: &Injected) {
    let text = perf.run("script", &injected.output, &["-G", "--ns", "-F", "tid,time,ip,sym,dso"]);
    let is_named = |row: &&str| row.contains("/elves/jitted-") && !row.contains(UNKNOWN);
    let mut named: Vec<_> = text.lines().filter(is_named).collect();
    // perf prints a group leader's sample once for each event in the group.
    named.dedup();
    assert_eq!(injected.json["samples"]["jit_named"], named.len());
}

/// Should a copy of the map lie in `/tmp`, where perf finds it unaided, no name may come from it.
fn maps(name: &str) {
    in_every_mode(name, |case, perf, input, injected| {
        case.check("check-frames", perf, input, "out");
        assert_verdict_agrees_with_perf(perf, injected);
        let text = perf.run("script", &injected.output, &["-F", "ip,sym,dso"]);
        let is_from_map = |row: &&str| row.contains("(/tmp/perf-") && !row.contains(UNKNOWN);
        assert_eq!(text.lines().find(is_from_map), None);
    });
}

/// For clocks that the checker cannot convert: the workload runs alpha, beta, gamma (placed over
/// alpha) and beta for equal times.
fn shares(name: &str) {
    in_every_mode(name, |_, perf, _, injected| {
        let names = perf.names(&injected.output);
        for (function, expected) in [("alpha", 25.0), ("beta", 50.0), ("gamma", 25.0)] {
            let count = names.iter().filter(|name| name.contains(function)).count();
            let share = 100.0 * count as f64 / names.len() as f64;
            assert!((share - expected).abs() <= 2.0, "{function} has {share:.1}%");
        }
    });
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

cases!(frames:
    tsc node20_fp node20_churn node20_cluster node20_attach node20_wasm node20_killed
    node20_dwarf node24_dwarf jvm17 dotnet10 cpython315_fp julia php bun wasmtime
    tiny_plain tiny_move tiny_fork
    rec_two_events rec_leader rec_data rec_pidns rec_container rec_delay rec_attach
    rec_switch_output rec_pipe rec_zstd rec_pipe_zstd rec_threads rec_buildid_mmap
    perf612_file perf612_pipe
);
cases!(maps: luajit_map node20_map ruby_yjit_map cpython315_map dotnet10_map dotnet10_torn);
cases!(lines: jvm17 tiny_plain tiny_move node20_fp julia);
cases!(shares: rec_no_clock rec_realtime rec_monotonic_raw tiny_tsc);

#[test]
fn standard_output_has_every_name() {
    let Some(case) = Case::unpack("tiny-plain") else { return };
    for mode in MODES {
        let run = case.run(&[mode, &["-o", "-"]].concat()).success();
        assert_eq!(PerfData::parse(&run.stdout_bytes).form, Form::Pipe);
        case.write("out", run.stdout_bytes);
        for perf in perfs() {
            case.check("check-frames", perf, "perf.data", "out");
        }
    }
}

#[test]
fn annotation_shows_the_jvms_instructions_with_source() {
    in_every_mode("jvm17", |case, perf, _, injected| {
        if perf.can_annotate_calls() {
            let text = perf.annotate_in(case.dir(), &injected.output, "LHot;hotLoop(II)I");
            assert!(text.contains("idiv") && text.contains("// HOT LINE 6"), "{text}");
        }
    });
}

#[test]
fn annotation_shows_a_tiny_jits_instructions_with_source() {
    in_every_mode("tiny-plain", |case, perf, _, injected| {
        case.write("beta.tiny", "cold\n".repeat(10) + "the hot line\n" + &"cold\n".repeat(10));
        let text = perf.annotate_in(case.dir(), &injected.output, "beta");
        assert!(text.contains("the hot line") && text.contains("ret"), "{text}");
    });
}

#[test]
fn node_without_a_clock_names_its_hot_function() {
    in_every_mode("node20-no-clock", |_, perf, _, injected| {
        let names = perf.names(&injected.output);
        let hot = names.iter().filter(|name| name.contains("hotLoop")).count() as u64;
        let in_jit_code = ["jit_named", "jit_unnamed"].map(|key| &injected.json["samples"][key]);
        let in_jit_code: u64 = in_jit_code.iter().map(|count| count.as_u64().unwrap()).sum();
        assert!(hot * 10 >= in_jit_code * 8 && hot > 100, "{hot} of {in_jit_code}");
    });
}

#[test]
fn a_forking_python_yields_every_load_around_the_damage() {
    let Some(case) = Case::unpack("cpython313-fork") else { return };
    // A whole load states its size, which its name and code fill exactly.
    let mut loads = 0;
    for file in case.files().iter().filter(|file| file.ends_with(".dump")) {
        let dump = case.read(file);
        for name_start in (56..dump.len()).filter(|start| dump[*start..].starts_with(b"py::")) {
            let record = &dump[name_start - 56..];
            let name_size = record[56..].iter().position(|byte| *byte == 0).unwrap_or(0) as u64 + 1;
            let size = u64::from(Endian::Little.u32(record, 4));
            let code_size = Endian::Little.u64(record, 40);
            let is_whole =
                size <= record.len() as u64 && size.wrapping_sub(code_size) == 56 + name_size;
            loads += usize::from(Endian::Little.u32(record, 0) == 0 && is_whole);
        }
    }
    let injected = case.inject(&[]);
    assert_eq!(injected.json["functions"], loads);
    assert!(injected.warnings().contains(&"dump-damaged"), "{:?}", injected.warnings());
}
