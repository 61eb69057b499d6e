//! LuaJIT under `perf record` and capture. This is also a model for a runtime's own test of its
//! perf support: run a workload whose answer is known, then ask stock perf.

use std::path::PathBuf;

use super::subject::{Map, loads};
use crate::support::*;

/// Each loop has a constant that shows in its instructions, and prints when it ran. The flush lets
/// the second take the place of the first.
const WORKLOAD: &str = r#"local ffi = require "ffi"
local function first(x) for i = 1, 1e5 do x = bit.bxor(bit.rol(x, 3), 0x1badcafe) end return x end
local function second(x) for i = 1, 1e5 do x = bit.bxor(bit.rol(x, 5), 0x2deadbad) end return x end
ffi.cdef "int getpid(void); int clock_gettime(int, long *);"
local function now()
  local time = ffi.new "long[2]"
  ffi.C.clock_gettime(1, time)
  return tonumber(time[0]) * 1e9 + tonumber(time[1])
end
local function is_captured(line)
  local dump = io.open("jit-" .. ffi.C.getpid() .. ".dump")
  return dump and dump:read("*a"):find("hot.lua:" .. line, 1, true)
end
local function run(loop, line)
  local give_up = now() + 60e9
  repeat loop(1) until is_captured(line) or now() > give_up
  local start, stop = now(), os.clock() + 0.25
  while os.clock() < stop do loop(1) end
  print(("%.0f %.0f"):format(start, now()))
end
jit.off(now) jit.off(is_captured) jit.off(run)
print(ffi.C.getpid())
run(first, 2)
jit.flush()
run(second, 3)
"#;

fn luajit() -> PathBuf {
    let path = std::env::var_os("JITINJECT_TEST_LUAJIT")
        .map_or_else(|| checkout("target/luajit/luajit"), PathBuf::from);
    if !path.is_file() {
        skip("LuaJIT is not built (see .ci/build-luajit)");
    }
    path.canonicalize().unwrap()
}

#[test]
fn perf_annotates_the_real_instructions_of_traces_before_and_after_a_flush() {
    let luajit = luajit();
    let recorder = recorder();
    let gcc = tool("gcc");
    let scratch = Scratch::new();
    let shim = checkout("tests/programs/same_place.c");
    output_of(scratch.program(gcc).arg(shim).args(["-shared", "-fPIC", "-o", "same_place.so"]));
    scratch.write("hot.lua", WORKLOAD);
    let mut record = recorder.record_command(&scratch);
    record.args(["-k", "mono", env!("CARGO_BIN_EXE_jitinject"), "capture", "--jit-dir", ".", "--"]);
    record.args(["env", "LD_PRELOAD=./same_place.so"]);
    let printed = output_of(record.arg(luajit).arg("hot.lua"));
    let numbers: Vec<u64> =
        printed.split_whitespace().map(|number| number.parse().unwrap()).collect();
    let &[pid, first_start, first_end, second_start, second_end] = &numbers[..] else {
        panic!("{printed}")
    };
    drop(Map::of(pid as u32));
    let traces = loads(&scratch.path(format!("jit-{pid}.dump")));
    let trace = |name| traces.iter().find(|trace| trace.name == name).unwrap();
    let (first, second) = (trace("TRACE_1::hot.lua:2"), trace("TRACE_1::hot.lua:3"));
    assert_eq!((first.start, first.size), (second.start, second.size));
    let phases = [
        (2, first_start..first_end, "1badcafe", "2deadbad"),
        (3, second_start..second_end, "2deadbad", "1badcafe"),
    ];

    for mode in COMPILATION_MODES {
        let injected = scratch.inject(mode);
        // On a busy machine, a sample can fall between the second trace and capture's look at it.
        assert!(injected.warnings().iter().all(|code| *code == "capture-late"), "{traces:?}");
        for perf in perfs() {
            let (samples, lines) = (perf.stacks(&injected.output), perf.lines(&injected.output));
            for (line, times, own_constant, other_constant) in &phases {
                let name = format!("TRACE_1::hot.lua:{line}");
                let during: Vec<_> = samples
                    .iter()
                    .zip(&lines)
                    .filter(|(sample, _)| times.contains(&sample.time))
                    .collect();
                let in_traces: Vec<_> = during
                    .iter()
                    .filter(|(sample, _)| sample.frames[0].starts_with("TRACE"))
                    .collect();
                assert!(in_traces.len() * 10 > during.len() * 9, "{during:?}");
                for (sample, place) in in_traces {
                    assert!(sample.frames[0].ends_with(&format!("hot.lua:{line}")), "{sample:?}");
                    assert!(
                        place
                            .as_ref()
                            .is_some_and(|place| place.ends_with(&format!("hot.lua:{line}"))),
                        "{place:?}"
                    );
                }
                // perf 6.12.122 frees a mapping that it still uses when it annotates jumps that leave
                // it, in any binary. Every exit from a trace is such a jump.
                if perf.version == (6, 12) {
                    continue;
                }
                let annotate = ["annotate", "--stdio", "-i", "perf.data.jitted", "-s", &name];
                let listing = output_of(perf.command(&scratch).args(annotate));
                assert!(listing.contains("local function"), "{listing}");
                if cfg!(target_arch = "x86_64") {
                    assert!(
                        listing.contains(&format!("$0x{own_constant}"))
                            && !listing.contains(&format!("$0x{other_constant}")),
                        "{listing}"
                    );
                }
            }
        }
    }
}
