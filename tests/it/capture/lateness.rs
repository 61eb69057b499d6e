//! Capture sees an entry some time after it was written.

use rustix::time::{ClockId, clock_gettime};

use super::*;

pub fn now() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap().as_nanos() as u64
}

/// Injects a recording of the subject with a sample at `CODE` for each time, and gives the names.
fn names_at(scratch: &Scratch, pid: u32, times: &[u64]) -> (Vec<String>, Injected) {
    let mut recording = Recording::new();
    recording.comm(pid, pid, 0, "subject").anon(pid, 0, CODE, CODE_SIZE);
    times.iter().for_each(|&time| _ = recording.sample(pid, time, CODE));
    recording.write(scratch.path("perf.data"));
    let injected = scratch.inject(&[]);
    (perf().names(&injected.output), injected)
}

#[test]
fn samples_between_a_write_and_the_look_that_found_it_get_no_name() {
    let scratch = with_subject();
    let (mut subject, map) = Subject::captured(&scratch);
    let (dump, pid, capture) =
        (subject.dump(&scratch), subject.pid, Pid::from_child(&subject.started));
    subject.tell("fill 0 10 11").tell("append 70000000 10 old|");
    await_load(&dump, "old");
    let old_ran = now();
    // A file's date can lag by a clock tick.
    std::thread::sleep(Duration::from_millis(50));
    kill_process(capture, Signal::STOP).unwrap();
    let stat = format!("/proc/{}/stat", subject.started.id());
    eventually(|| fs::read_to_string(&stat).unwrap().contains(") T ").then_some(()));
    subject.tell("fill 0 10 22").tell("append 70000000 10 new|");
    let unseen = now();
    kill_process(capture, Signal::CONT).unwrap();
    await_load(&dump, "new");
    let new_ran = now();
    subject.finish();
    fs::remove_file(&map.0).unwrap();

    let (names, injected) = names_at(&scratch, pid, &[old_ran, unseen, new_ran]);
    assert_eq!(names, ["old", UNKNOWN, "new"]);
    assert!(injected.warning("capture-late").contains("1 sample "));
    assert_eq!(injected.json["samples"]["unnamed"]["ambiguous"], 1);
}

#[test]
fn a_capture_that_began_after_the_recording_ended_names_what_was_never_replaced() {
    for (entries, wanted) in
        [("70000000 10 only|", "only"), ("70000000 10 other|70000000 10 only|", UNKNOWN)]
    {
        let scratch = with_subject();
        let mut subject = Subject::start(&mut scratch.program("./subject"));
        let (dump, pid, map) = (subject.dump(&scratch), subject.pid, Map::of(subject.pid));
        subject.tell("fill 0 10 11").tell(&format!("restart {entries}"));
        std::thread::sleep(Duration::from_millis(50));
        let sampled = now();
        // A recording is taken to reach a second past its last record.
        std::thread::sleep(Duration::from_millis(1100));
        let mut capture = attach(&scratch, pid);
        await_load(&dump, "only");
        subject.finish();
        assert!(capture.wait().unwrap().success());
        fs::remove_file(&map.0).unwrap();

        let (names, injected) = names_at(&scratch, pid, &[sampled]);
        assert_eq!(names, [wanted], "{}", injected.stderr);
        assert!(!injected.stderr.contains("dump-stale"), "{}", injected.stderr);
    }
}
