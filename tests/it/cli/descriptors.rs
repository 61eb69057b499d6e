//! Inputs that are given as a descriptor or a FIFO.

use super::*;

#[test]
fn nothing_is_put_beside_a_descriptors_name() {
    for input in ["/dev/stdin", "/dev/fd/0"] {
        let scratch = sound();
        let recording = File::open(scratch.path("perf.data")).unwrap();
        let run = Run::of(scratch.command().args(["-i", input]).stdin(recording)).success();
        let output = PerfData::read(scratch.write("out", run.stdout_bytes));
        assert_eq!(output.samples().len(), 4);
        let mut mapped: Vec<_> = output.mappings().iter().map(Mapping::path_text).collect();
        mapped.retain(|path| path.contains("jitted-"));
        let written: Vec<_> = scratch.elves().iter().map(|elf| elf.display().to_string()).collect();
        assert_eq!((mapped.len(), mapped), (2, written));
    }
}

#[test]
fn inspect_reads_a_recording_from_a_fifo() {
    let scratch = sound();
    Run::of(scratch.program("mkfifo").arg("fifo")).success();
    let (fifo, bytes) = (scratch.path("fifo"), scratch.read("perf.data"));
    std::thread::spawn(move || fs::write(fifo, bytes));
    let json = scratch.run(&["inspect", "--json", "fifo"]).success().json();
    assert_eq!(json["report"]["samples"]["jit_named"], 3);
}
