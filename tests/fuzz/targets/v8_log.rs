#![no_main]

// The same run as `javascript`, from inputs that have a log.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| jitinject::fuzzing::javascript(bytes));
