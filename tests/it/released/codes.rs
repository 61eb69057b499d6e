//! The codes of warnings, errors and faults. The crate's own tests hold the manual's tables to the
//! codes that it can give, and these hold the tables to the release.

use std::fs;

use super::*;

const WARNINGS: &str = "
    no-jit-code no-source dump-missing dump-empty dump-truncated dump-damaged dump-stale map-stale
    map-bad-lines map-overlap source-unreadable source-untrusted source-guessed over-limit
    lines-lost unwind-lost clock-estimated clock-coarse no-times recording-truncated elf-missing
    code-unread unreported-code aux-keeps-all feature-dropped unknown-records bundle-missing
    not-injected
    source-map-lost inheritance-unknown capture-late unwind-reused rows-apart interpreted-code
    stream-ignored elf-replaced bundle-replaced record-limited files-unneeded
    map-undated stacks-cut chains-deep bundle-stacks log-unused";

const ERRORS: &str = "read wrong-format damaged over-limit input-changed refused write";

const FAULTS: &str = "
    empty cut-short damaged bad-line header-version header-size header-flags unknown-record
    zero-size range-wraps code-over-limit name-over-limit functions-over-limit no-code zero-code
    padded-load repeated-index move-without-load unload-without-load empty-name modified-utf8
    control-character line-bias lines-out-of-place lines-without-load rows-over-limit rows-missing
    rows-unsorted row-outside row-without-place file-overwritten file-assumed folder-overwritten
    file-lost file-latin1 file-url file-colon file-over-limit unwind-unreadable unwind-header-first
    unwind-misplaced unwind-without-load
    bytecode-offsets file-lags header-machine inlined-offsets inlined-rows lines-size
    rows-end-ranges";

#[test]
fn every_code_is_in_the_manual_unless_its_cause_is_gone() {
    let pages = fs::read_dir(checkout("docs")).unwrap().map(|entry| entry.unwrap().path());
    let manual: String = pages.filter_map(|page| fs::read_to_string(page).ok()).collect();
    let changelog = fs::read_to_string(checkout("docs/changelog.md")).unwrap();
    let retired = changelog.split("\n\n").find(|it| it.contains("are no longer given")).unwrap();
    let first_cells: String =
        manual.lines().filter_map(|row| row.strip_prefix("| ")?.split(" | ").next()).collect();
    for code in [WARNINGS, ERRORS, FAULTS].into_iter().flat_map(str::split_whitespace) {
        let is_listed = first_cells.contains(&format!("`{code}`"));
        assert_ne!(is_listed, retired.contains(&format!("`{code}`")), "{code}");
    }
}

#[test]
fn codes_reach_standard_error_and_json() {
    let scratch = workload();
    let injected = scratch.inject(&[]);
    assert!(injected.stderr.starts_with("jitinject: warning[dump-truncated]: "), "{injected:?}");
    assert_eq!(injected.warnings(), ["dump-truncated"]);
    assert_eq!(injected.json["sources"][0]["repairs"][0]["code"], "unknown-record");

    let inspection = scratch.run(&["inspect", DUMP, "--json"]).success().json();
    let faults = inspection["faults"].as_array().unwrap();
    assert!(faults.iter().any(|fault| fault["code"] == "cut-short"), "{inspection}");

    scratch.write("text", "This is no recording, though it is long enough.\n".repeat(9));
    for (args, code) in [
        (["-i", "absent"], "read"),
        (["-i", "text"], "wrong-format"),
        (["-o", DUMP], "refused"),
        (["-o", "absent/out"], "write"),
    ] {
        let run = scratch.run(&[&args[..], &["--json", "-"]].concat()).exits(1);
        assert_eq!(run.json()["error"]["code"], code);
    }
}
