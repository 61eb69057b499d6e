//! A fork can go on writing to its parent's map.

use super::lateness::now;
use super::*;

const FIRST: u64 = CODE + 0x100;
const SECOND: u64 = CODE + 0x200;

/// Has the subject list an entry, and gives a time after capture has seen it.
fn list(subject: &mut Subject, scratch: &Scratch, start: u64, name: &str) -> u64 {
    subject.tell(&format!("append {start:x} 10 {name}|"));
    await_load(&subject.dump(scratch), name);
    let seen = now();
    // A file's date can lag by a clock tick.
    std::thread::sleep(Duration::from_millis(30));
    seen
}

/// The subject writes every entry itself. Nothing in a map would show it if a fork had.
#[test]
fn an_address_that_both_sides_of_a_fork_may_have_listed_gets_no_name_in_either() {
    let scratch = with_subject();
    let (mut subject, _map) = Subject::captured(&scratch);
    let (parent, child) = (subject.pid, PID);
    subject.tell("fill 0 10 11").tell("fill 100 10 22");
    let forked = list(&mut subject, &scratch, CODE, "before_fork");
    let listed_once = list(&mut subject, &scratch, FIRST, "parents");
    list(&mut subject, &scratch, FIRST, "childs");
    let ended = list(&mut subject, &scratch, SECOND, "only_childs");
    subject.finish();

    let mut recording = Recording::new();
    recording.comm(parent, parent, 0, "subject").anon(parent, 0, CODE, CODE_SIZE);
    recording.fork(parent, forked, child).sample(parent, listed_once, FIRST);
    let later = [(parent, CODE), (parent, FIRST), (child, CODE), (child, FIRST), (child, SECOND)];
    for (time, (pid, address)) in (ended..).zip(later) {
        recording.sample(pid, time, address);
    }
    recording.write(scratch.path("perf.data"));
    let injected = scratch.inject(&[]);
    let wanted = ["parents", "before_fork", UNKNOWN, "before_fork", UNKNOWN, "only_childs"];
    for perf in perfs() {
        assert_eq!(perf.names(&injected.output), wanted, "{}", injected.stderr);
    }
    assert!(injected.warning("inheritance-unknown").contains("2 samples"));
}

#[test]
fn a_fork_that_the_recording_does_not_show_counts_too_unless_its_memory_is_shared() {
    for (order, is_shared, wanted) in
        [("fork", false, UNKNOWN), ("spawn", false, "second"), ("fork", true, "second")]
    {
        let scratch = with_subject();
        let (mut subject, _map) = Subject::captured(&scratch);
        let pid = subject.pid;
        subject.tell(order).tell("fill 0 10 11");
        list(&mut subject, &scratch, CODE, "first");
        let sampled = list(&mut subject, &scratch, CODE, "second");
        assert_eq!(subject.finish(), "");

        let mut recording = Recording::new();
        recording.comm(pid, pid, 0, "subject");
        if is_shared {
            recording.shared(pid, 0, CODE, CODE_SIZE, 7);
        } else {
            recording.anon(pid, 0, CODE, CODE_SIZE);
        }
        recording.sample(pid, sampled, CODE).write(scratch.path("perf.data"));
        assert_eq!(perf().names(&scratch.inject(&[]).output), [wanted], "{order} {is_shared}");
    }
}
