//! Runs the tests. Unlike the built-in harness, it lets a test find out as it runs that something
//! it needs is missing, and reports that test as ignored, with the reason.
//!
//! Each test has a process of its own, which is how its output is captured.

use std::collections::BTreeSet;
use std::io::Read;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::{env, panic};

use libtest_mimic::{Arguments, Completion, Failed, Trial};

/// The first argument of a test's own process. The second is the test's path.
const RUN_ALONE: &str = "--run-alone";

/// How that process says that its test did not run in full. Its last line is then the reason.
const SKIPPED_STATUS: u8 = 77;

/// What `#[test]` registers.
pub struct Test {
    pub path: &'static str,
    pub function: fn(),
    pub is_ignored: bool,
}

inventory::collect!(Test);

/// Unwinds a test that cannot go on.
struct Skipped;

/// Why the test of this process did not run in full.
static REASONS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Ends the test as ignored; or fails it, if `JITINJECT_REQUIRE_TOOLS=1`.
#[track_caller]
pub fn skip(reason: &str) -> ! {
    assert_skipping_is_allowed(reason);
    skip_even_if_required(reason)
}

/// The same for part of a test. The rest runs and can fail, but the test cannot count as passed.
#[track_caller]
pub fn skip_part(reason: &str) {
    assert_skipping_is_allowed(reason);
    REASONS.lock().unwrap().insert(format!("in part: {reason}"));
}

/// For what `.ci/install` cannot provide.
pub(super) fn skip_even_if_required(reason: &str) -> ! {
    *REASONS.lock().unwrap() = BTreeSet::from([reason.to_owned()]);
    panic::resume_unwind(Box::new(Skipped))
}

#[track_caller]
fn assert_skipping_is_allowed(reason: &str) {
    let is_required = env::var_os("JITINJECT_REQUIRE_TOOLS").is_some_and(|value| value == "1");
    assert!(!is_required, "{reason}, and JITINJECT_REQUIRE_TOOLS=1 forbids skipping");
}

pub fn main() -> ExitCode {
    let mut tests: Vec<&Test> = inventory::iter::<Test>().collect();
    tests.sort_by_key(|test| test.path);

    if let [_, flag, path] = &env::args().collect::<Vec<_>>()[..]
        && flag == RUN_ALONE
    {
        return run_here(tests.iter().find(|test| test.path == path).expect("no such test"));
    }

    let arguments = Arguments::from_args();
    let shows_output = arguments.nocapture || arguments.show_output;
    let trials = tests.into_iter().map(|test| {
        let (_crate, name) = test.path.split_once("::").unwrap();
        Trial::ignorable_test(name, move || run_in_child(test, shows_output))
            .with_ignored_flag(test.is_ignored)
    });
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

fn run_here(test: &Test) -> ExitCode {
    if panic::catch_unwind(test.function).is_err_and(|cause| !cause.is::<Skipped>()) {
        return ExitCode::FAILURE;
    }
    let reasons: Vec<_> = REASONS.lock().unwrap().iter().cloned().collect();
    if reasons.is_empty() {
        return ExitCode::SUCCESS;
    }
    println!("\n{}", reasons.join("; ").replace('\n', " "));
    ExitCode::from(SKIPPED_STATUS)
}

fn run_in_child(test: &Test, shows_output: bool) -> Result<Completion, Failed> {
    // Not a pipe, which a process that a failed test leaves behind would hold open.
    let mut log = tempfile::NamedTempFile::new()?;
    let mut child = Command::new(env::current_exe()?);
    child.args([RUN_ALONE, test.path]).stdin(Stdio::null());
    let writer = log.reopen()?;
    let status = child.stdout(writer.try_clone()?).stderr(writer).status()?;

    let mut output = Vec::new();
    log.read_to_end(&mut output)?;
    let output = String::from_utf8_lossy(&output);
    if status.code() == Some(SKIPPED_STATUS.into()) {
        return Ok(Completion::ignored_with(output.lines().last().unwrap_or_default()));
    }
    if !status.success() {
        return Err(format!("{output}\n{status}").into());
    }
    if shows_output {
        print!("{output}");
    }
    Ok(Completion::Completed)
}
