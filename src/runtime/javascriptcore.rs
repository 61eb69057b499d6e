//! JavaScriptCore, in Bun and WebKit.

use super::{PROGRAM, Program, Runtime, Trial, UNKNOWN, Variable};

pub const RUNTIME: Runtime = Runtime {
    programs: &[
        Program {
            name: "Bun",
            binaries: &["bun"],
            switch: "run Bun with BUN_JSC_useJITDump=1",
            environment: |_| {
                vec![Variable {
                    trial_value: Some("0"),
                    ..Variable::new("BUN_JSC_useJITDump", "1")
                }]
            },
            // `JSCInitialize` exits at an option that it does not know, and Bun 1.1 lacks this one.
            trial: Some(Trial { commands: &["bun"], arguments: &["-e", "0"], is_required: true }),
            ..PROGRAM
        },
        Program {
            name: "JavaScriptCore",
            binaries: &["jsc", "libjavascriptcoregtk", "libWPEWebKit"],
            switch: "run JavaScriptCore with JSC_useJITDump=1, or jsc with --useJITDump=1",
            ..PROGRAM
        },
    ],
    ..UNKNOWN
};
