//! Tells what the faults of the dumps and maps cost.

use std::collections::BTreeMap;

use super::Outcome;
use crate::api::{Code, Warning};
use crate::command::analysis::Analysis;
use crate::model::JitFileId;
use crate::resolve::symbols::FileSymbols;
use crate::runtime;
use crate::util::{counted, shown};

impl Outcome {
    pub(super) fn add_faults(&mut self, analysis: &Analysis) {
        let Analysis { recording, discovery, symbols, .. } = analysis;
        let mut always_cut = BTreeMap::<_, Vec<JitFileId>>::new();
        for (id, FileSymbols { file, faults, .. }) in symbols.by_jit_file.iter_enumerated() {
            for warning in faults.reports(file).filter_map(|fault| fault.warning(file.path())) {
                let image = discovery.jit_code.matched_files[id].image;
                let program = (warning.code == Code::DUMP_TRUNCATED.name)
                    .then(|| runtime::program_of(&recording.processes.binaries(image)))
                    .flatten();
                match program.and_then(|program| Some((program.name, program.cut_dump_advice?))) {
                    Some(key) => always_cut.entry(key).or_default().push(id),
                    None => self.report.warnings.push(warning),
                }
            }
        }
        for ((program, advice), dumps) in always_cut {
            self.report.warnings.push(cut_dumps(analysis, program, advice, &dumps));
        }
    }
}

/// One warning for all the dumps of a program that never finishes any.
fn cut_dumps(analysis: &Analysis, program: &str, advice: &str, dumps: &[JitFileId]) -> Warning {
    let Analysis { discovery, usage, .. } = analysis;
    let matched_files = &discovery.jit_code.matched_files;
    let lost = |dump: &JitFileId| {
        usage.counts.unreported.get(&matched_files[*dump].image).map_or(0, |n| *n)
    };
    let has_map = |dump: &JitFileId| {
        matched_files
            .iter()
            .any(|other| other.is_fallback() && other.image == matched_files[*dump].image)
    };
    let costliest = dumps.iter().copied().max_by_key(lost).unwrap_or(dumps[0]);
    let cause = format!(
        "{program} never finishes a dump, and left {} without the newest code, such as {}; \
         {} of their processes got no name",
        counted(dumps.len() as u64, "dump"),
        shown(discovery.files[costliest].path()),
        counted(dumps.iter().map(lost).sum(), "sample"),
    );
    let mapped = "its maps name that code, and nothing can give it lines";
    Warning::new(
        Code::DUMP_TRUNCATED,
        &cause,
        if dumps.iter().any(has_map) { mapped } else { advice },
    )
}
