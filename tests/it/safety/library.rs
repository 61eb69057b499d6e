//! What a program that calls the library meets. Each test has a process of its own.

use std::error::Error as _;
use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, thread};

use jitinject::{ErrorKind, Options, inject};
use signal_hook::consts::SIGBUS;

use super::*;

#[test]
fn a_foreign_sigbus_reaches_the_callers_handler_and_leaves_ours_in_place() {
    // The caller's handler notes the first signal, and ends the process if it gets another.
    let was_handled = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_shutdown(SIGBUS, 1, was_handled.clone()).unwrap();
    signal_hook::flag::register(SIGBUS, was_handled.clone()).unwrap();
    let scratch = workload(Form::Pipe, 4, 3000);
    let mut options = Options::new(scratch.path("perf.data"));
    inject(&options).unwrap();
    signal_hook::low_level::raise(SIGBUS).unwrap();
    assert!(was_handled.load(Ordering::SeqCst));

    make_fifo(&scratch, "fifo");
    options.output = Some(scratch.path("fifo"));
    let run = thread::spawn(move || inject(&options));
    let mut output = fs::File::open(scratch.path("fifo")).unwrap();
    output.read_exact(&mut [0]).unwrap();
    scratch.write("perf.data", "");
    io::copy(&mut output, &mut io::sink()).unwrap();
    assert_eq!(run.join().unwrap().unwrap_err().kind(), ErrorKind::InputChanged);
}

#[test]
fn errors_name_settings_and_not_flags_and_keep_the_systems_error() {
    let scratch = workload(Form::File, 1, 1);
    let below_a_file = || Some(scratch.path("perf.data/below"));
    let with = |change: &dyn Fn(&mut Options)| {
        let mut options = Options::new(scratch.path("perf.data"));
        change(&mut options);
        inject(&options).unwrap_err()
    };
    let not_a_folder = Some(io::ErrorKind::NotADirectory);
    let not_found = Some(io::ErrorKind::NotFound);
    for (error, phrase, source) in [
        (with(&|it| it.input = scratch.path("absent")), "check the path", not_found),
        (with(&|it| it.jit_dirs = vec![scratch.path("absent")]), "check the path", not_found),
        (with(&|it| it.input = scratch.path(dump_name())), "Options::jit_dirs", None),
        (with(&|it| it.input = scratch.home().into()), "Options::input", None),
        (with(&|it| it.output = Some(it.input.clone())), "Options::output", None),
        (with(&|it| it.output = Some(scratch.path("absent/out"))), "Options::output", not_found),
        (with(&|it| it.elf_dir = below_a_file()), "Options::elf_dir", not_a_folder),
        (with(&|it| it.buildid_dir = below_a_file()), "Options::buildid_dir", not_a_folder),
    ] {
        let text = error.to_string();
        assert!(text.contains(phrase) && !text.contains(" -"), "{text}");
        let system = error.source().map(|source| source.downcast_ref::<io::Error>().unwrap());
        assert_eq!(system.map(io::Error::kind), source, "{text}");
    }
}
