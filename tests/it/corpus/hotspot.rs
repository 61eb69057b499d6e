//! hotspot's names, beside perf's.

use super::*;

fn names(name: &str) {
    need(&["python3", "perf"]);
    hotspot_parser();
    let case = Case::unpack(name);
    for mode in MODES_WITHOUT_PACKS {
        let injected = case.inject(mode);
        let mut checker = case.program("python3");
        Run::of(checker.arg(shared("tools/check-hotspot")).arg(&injected.output)).success();
    }
}

cases!(names: tiny_plain jvm17 node20_fp node20_churn);
