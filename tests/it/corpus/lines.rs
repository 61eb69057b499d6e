//! The source line of every sample.

use super::*;

fn dumps(name: &str) {
    in_every_mode(name, |case, perf, input, _| {
        case.check("check-lines", perf, input, "out");
    });
}

cases!(dumps: jvm17 tiny_plain tiny_move node20_fp julia);
