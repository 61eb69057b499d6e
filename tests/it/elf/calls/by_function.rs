//! The image of `--by-function` has its branches relinked, and names them as the other files do.

use super::*;

#[test]
fn the_image_names_the_same_targets() {
    need(&["objdump"]);
    let mut dump = Dump::new(PID);
    dump.load(at(1), FAR, "sampled", &NOPS).load(at(1), FAR + 0x100, "cold", &NOPS);
    dump.load(at(2), CODE, "hot", &caller(CODE, &[FAR, FAR + 0x108, FAR + 0x200]));
    let mut recording = process(false);
    recording.sample(PID, at(3), CODE).sample(PID, at(4), FAR);
    let injected = Scratch::with(&recording, &[&dump]).inject(&["--by-function"]);
    for perf in perfs() {
        check(perf, &injected.output, "hot", &["sampled", "cold+0x8", ""]);
    }
}
