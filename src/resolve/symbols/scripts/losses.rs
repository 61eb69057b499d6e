//! Tells of the scripts whose lines are lost. Packages often name maps that they do not ship, so
//! only a script that holds a share of the samples gets a warning.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::disk::Found;
use super::examine::{Relation, needs_compiling};
use super::{Script, Scripts};
use crate::api::{Code, Warning};
use crate::model::FunctionId;
use crate::resolve::symbols::Symbols;
use crate::util::{counted, shown};

const WARNINGS_IN_FULL: usize = 10;
/// Among so many samples, 1% of those in JIT code is a share even if the recording is mostly idle.
const MANY_SAMPLES: u64 = 50;

impl Symbols<'_> {
    /// The warnings and the notes about scripts and logs. Takes the samples of each function, and
    /// those of the whole recording.
    pub fn losses(&self, samples: &[(FunctionId, u64)], total: u64) -> (Vec<Warning>, Vec<String>) {
        let in_jit_code: u64 = samples.iter().map(|(_, count)| count).sum();
        let mut by_script = Vec::from_iter(self.samples_by_script(samples, in_jit_code));
        by_script.sort_by_key(|&(_, count)| Reverse(count));
        let (mut warnings, mut notes) = (Vec::new(), Vec::new());
        for (number, count) in by_script {
            let Some(mut loss) = self.scripts.loss(&self.scripts.all[number as usize]) else {
                continue;
            };
            loss.message += &format!(" (up to {})", counted(count, "sample"));
            if 100 * count >= total || count >= MANY_SAMPLES && 100 * count >= in_jit_code {
                warnings.push(loss);
            } else {
                notes.push(loss.message);
            }
        }
        if warnings.len() > WARNINGS_IN_FULL {
            let more = warnings.split_off(WARNINGS_IN_FULL);
            let cause = format!("{} had such trouble", counted(more.len() as u64, "more script"));
            let summary = Warning::new(Code::SOURCE_MAP_LOST, &cause, "pass -v to see them");
            warnings.push(Warning { advisory: more.iter().all(|loss| loss.advisory), ..summary });
            notes.splice(..0, more.into_iter().map(|loss| loss.message));
        }
        if warnings.is_empty() && self.scripts.wanted_maps_in_vain() {
            let advice = "have the compiler or bundler write them, as esbuild --sourcemap does";
            warnings.push(Warning::new(
                Code::SOURCE_MAP_LOST,
                "no JavaScript that ran has a source map",
                advice,
            ));
        }
        warnings.extend(self.logs.warnings.iter().cloned());
        (warnings, notes)
    }

    /// A function's samples count for its script, and if it is hot for all those that it inlines.
    fn samples_by_script(&self, samples: &[(FunctionId, u64)], all: u64) -> BTreeMap<u32, u64> {
        let mut by_script = BTreeMap::new();
        for &(id, count) in samples {
            let Some(own) = self.generated_function(id) else { continue };
            let mut numbers = vec![self.scripts.script_of(&own).map(|(number, _)| number)];
            if 1000 * count >= all {
                numbers.extend(self.scripts.numbers(&own, &self.generated_positions(id)));
                numbers.sort_unstable();
                numbers.dedup();
            }
            for number in numbers.into_iter().flatten() {
                *by_script.entry(number).or_default() += count;
            }
        }
        by_script
    }
}

impl Scripts<'_> {
    fn loss(&self, script: &Script) -> Option<Warning> {
        if !self.needs_map(script) {
            return None;
        }
        let examined = self.examined(script);
        match self.translation(script) {
            Err(failure) => Some(failure.clone()),
            Ok(None) if examined.relation == Relation::Differs => {
                let cause = "is not the text that ran, and that has no known source map, so its code has no lines";
                let advice = match examined.text(&script.ran) {
                    Some(_) => {
                        "have its loader write inline source maps, or record again if it was edited"
                    }
                    None => "use jitinject record, which keeps the text that runs",
                };
                Some(Warning::about(Code::LINES_LOST, &examined.file.as_ref()?.path, cause, advice))
            }
            Ok(None) => None,
            Ok(Some(translation)) => {
                examined.file.iter().chain(&translation.found.file).find_map(|it| self.rebuilt(it))
            }
        }
    }

    /// The lines are right, but perf would show them in the sources as they are now.
    fn rebuilt(&self, file: &Found) -> Option<Warning> {
        let kept = self.disk.kept_folder_if_changed(file)?;
        let cause = "has changed since it ran, so its present source map is not used and the lines are those of the kept sources";
        let advice = format!("give perf annotate --prefix {}", shown(kept));
        Some(Warning {
            advisory: true,
            ..Warning::about(Code::SOURCE_MAP_LOST, &file.path, cause, &advice)
        })
    }

    /// TypeScript that Node ran by blanking its types has its true lines, and needs no map.
    fn wanted_maps_in_vain(&self) -> bool {
        self.wants_maps
            && !self.all.iter().any(|script| {
                let is_stripped = needs_compiling(&script.ran.path)
                    && self.examined(script).relation != Relation::Differs;
                is_stripped || self.translator(script).is_some()
            })
    }
}
