//! `perf annotate`.

use super::*;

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
