#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jitinject::fuzzing::perf_script(bytes));
