//! Surveys each dump together with V8's logs of its process.

use rayon::prelude::*;

use super::{FileSymbols, v8};
use crate::api::{Code, Warning};
use crate::read::jit_file::JitFile;
use crate::read::v8_log::Logs;
use crate::resolve::ownership::JitCode;
use crate::runtime::Quirk;

pub struct Surveyed<'run> {
    pub files: Vec<FileSymbols<'run>>,
    pub logs: Logs,
    /// Whether each log is of this run.
    pub is_used: Vec<bool>,
}

/// `trusted` is the recording's owner, unless anyone's files will do.
pub fn survey<'run>(
    jit_code: &JitCode,
    files: &'run [JitFile],
    trusted: Option<u32>,
) -> Surveyed<'run> {
    let mut dumps = Vec::new();
    for (matched, file) in jit_code.matched_files.iter().zip(files) {
        let is_v8 = matched.runtime.has(Quirk::JavaScriptRows);
        dumps.push(is_v8.then(|| (file.path(), file.pid.unwrap_or(matched.pid))));
    }
    let mut logs = Logs::beside(&dumps, trusted);
    let all = jit_code.matched_files.raw.par_iter().zip(files).zip(&logs.by_dump);
    let surveyed = all.map(|((matched, file), candidates)| {
        let functions = jit_code.functions_of(matched);
        let paired = v8::pair(file, functions, &logs, candidates);
        let used: Vec<_> = paired.logs.iter().map(|&(number, _)| number).collect();
        (FileSymbols::survey_with(file, functions, matched.runtime, paired), used)
    });
    let (files, used): (Vec<_>, Vec<_>) = surveyed.unzip();
    let mut is_used = vec![false; logs.all.len()];
    for number in used.into_iter().flatten() {
        is_used[number as usize] = true;
    }
    for (log, _) in logs.all.iter().zip(&is_used).filter(|(_, is_used)| !**is_used) {
        let cause = "is of another run than the dump beside it";
        logs.warnings.push(Warning::about(Code::LOG_UNUSED, log.bytes.path(), cause, "remove it"));
    }
    Surveyed { files, logs, is_used }
}
