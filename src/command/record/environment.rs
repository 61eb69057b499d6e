//! The variables that switch on every runtime's JIT support.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use super::words::locate;
use crate::runtime;
use crate::runtime::{Program, Setup, Trial, Variable};
use crate::util::{printable, shown};

/// A trial that takes longer has failed.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Environment {
    /// Each with what the user had in it.
    pub variables: BTreeMap<&'static str, OsString>,
    /// The names of the programs that got their switches, or all that they can take.
    pub switched: Vec<&'static str>,
    pub withheld: Vec<Withheld>,
}

/// A switch that was left out, as it could have stopped a program.
pub struct Withheld {
    pub program: &'static str,
    pub switch: String,
    pub reason: String,
}

/// The names of the programs that can be switched on by the environment.
pub fn switched_programs() -> Vec<&'static str> {
    let setup = Setup {
        dump_folder: Path::new("/"),
        has_dwarf_stacks: false,
        can_write_here: true,
        jvm_agent: None,
        words: &[],
        inherited: &[],
    };
    let programs = runtime::programs().filter(|program| !(program.environment)(&setup).is_empty());
    programs.map(|program| program.name).collect()
}

impl Environment {
    pub fn new(setup: &Setup, unswitched: &[String]) -> Self {
        let mut environment = Self::default();
        let mut accepted = Vec::new();
        for program in runtime::programs() {
            if !unswitched.iter().any(|name| name.eq_ignore_ascii_case(program.name)) {
                accepted.extend(environment.try_switches(program, setup));
                environment.switched.push(program.name);
            }
        }
        // Each goes in front, so that the user's own switches come last and override ours.
        for variable in accepted.iter().rev() {
            let old = environment.variables.remove(variable.name);
            let value = added(variable, &variable.value, old.or_else(|| inherited(variable)));
            environment.variables.insert(variable.name, value);
        }
        environment
    }

    /// Those of the program's switches that each of its versions in sight accepts.
    fn try_switches(&mut self, program: &Program, setup: &Setup) -> Vec<Variable> {
        let mut variables = (program.environment)(setup);
        let Some(trial) = &program.trial else { return variables };
        let commands = commands_in_sight(trial, setup.words);
        let refuses = |command: &&PathBuf, tried: &[Variable]| {
            !passes(command, trial, tried) && passes(command, trial, &[])
        };
        let doubtful: Vec<_> = commands.iter().filter(|path| refuses(path, &variables)).collect();
        variables.retain(|variable| {
            let tried = std::slice::from_ref(variable);
            let reason = match doubtful.iter().find(|path| !passes(path, trial, tried)) {
                Some(command) => format!("{} stops at it", shown(command)),
                None if trial.is_required && commands.is_empty() => {
                    "some versions stop at it, and none was on PATH to be asked".to_owned()
                }
                None => return true,
            };
            let switch = assignment(variable.name, &variable.value);
            self.withheld.push(Withheld { program: program.name, switch, reason });
            false
        });
        variables
    }

    pub fn notes(&self) -> Vec<String> {
        let set = self.variables.iter().map(|(name, value)| assignment(name, value));
        set.map(|assignment| format!("note: set {assignment}")).collect()
    }
}

fn assignment(name: &str, value: &OsStr) -> String {
    format!("{name}={}", shell_words::quote(&printable(value.as_bytes())))
}

fn inherited(variable: &Variable) -> Option<OsString> {
    env::var_os(variable.name).filter(|value| !value.is_empty())
}

/// `value` in front of an `old` list. Any other variable that is set stays as it is.
fn added(variable: &Variable, value: &OsStr, old: Option<OsString>) -> OsString {
    match (old, variable.separator) {
        (Some(old), Some(separator)) => [value, &old].join(separator.as_ref()),
        (Some(old), None) => old,
        (None, _) => value.to_owned(),
    }
}

/// Those that the command names, those on `PATH`, and those that npm would put there.
fn commands_in_sight(trial: &Trial, words: &[OsString]) -> BTreeSet<PathBuf> {
    let mut candidates = Vec::new();
    for name in trial.commands {
        candidates.extend(words.iter().map(PathBuf::from).filter(|word| word.ends_with(name)));
        candidates.extend([name.into(), Path::new("node_modules/.bin").join(name)]);
    }
    let mut seen = BTreeSet::new();
    let found = candidates.iter().filter_map(|path| locate(path.as_os_str()));
    found.filter(|path| seen.insert(fs::canonicalize(path).ok())).collect()
}

fn passes(program: &Path, trial: &Trial, variables: &[Variable]) -> bool {
    let mut values = BTreeMap::new();
    for variable in variables {
        let value = variable.trial_value.map_or(&*variable.value, OsStr::new);
        let old = values.remove(variable.name);
        values.insert(variable.name, added(variable, value, old));
    }
    let mut command = Command::new(program);
    command.args(trial.arguments).envs(values);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let Ok(mut child) = command.spawn() else { return false };
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline && matches!(child.try_wait(), Ok(None)) {
        thread::sleep(Duration::from_millis(1));
    }
    let _ = child.kill();
    child.wait().is_ok_and(|status| status.success())
}
