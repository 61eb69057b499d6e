//! The package's build script. It compiles the library in this folder, for the binary to embed.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// Each is the library with that `cfg`. `lib.rs` says why there are two.
const FORMS: [&str; 2] = ["preload", "agent"];

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo did not set {name}"))
}

fn output_path(name: &str) -> PathBuf {
    PathBuf::from(variable("OUT_DIR")).join(name)
}

fn main() {
    println!("cargo::rerun-if-changed=src/preload");
    // They stay empty where there is no perf, no command, or nothing is linked.
    for form in FORMS {
        fs::write(output_path(&format!("lib{form}.so")), "").expect("cannot write to OUT_DIR");
    }
    if variable("CARGO_CFG_TARGET_OS") != "linux" || env::var_os("CARGO_FEATURE_CLI").is_none() {
        return;
    }

    // Before glibc 2.34, `dlsym` is in `libdl.so.2`, which a program need not have loaded. musl
    // takes that name for its own. An empty stand-in lets us ask for it on any build machine.
    let source = output_path("dl.rs");
    let empty = "#![no_std] #[panic_handler] fn f(_: &core::panic::PanicInfo) -> ! { loop {} }";
    fs::write(&source, empty).expect("cannot write to OUT_DIR");
    run(compiler("dl").arg(source).args(["-Clink-arg=-Wl,-soname,libdl.so.2", "-Awarnings"]));

    for form in FORMS {
        let mut compiler = compiler(form);
        compiler.args(["src/preload/lib.rs", "--cfg", form, "-Clink-arg=-Wl,--no-as-needed"]);
        run(compiler.arg(format!("-Clink-arg={}", output_path("libdl.so").display())));
    }
}

fn compiler(crate_name: &str) -> Command {
    let mut compiler = match clippy_driver() {
        // Clippy needs no linker, so it works for every target.
        Some(driver) => {
            let mut clippy = Command::new(driver);
            clippy.args([&variable("RUSTC"), "--emit=metadata"]);
            clippy
        }
        None => Command::new(variable("RUSTC")),
    };
    compiler
        .args(["--crate-name", crate_name, "--crate-type=cdylib", "--edition=2024"])
        .args(["--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")])
        // Whole-program optimisation leaves out all of `core` and `alloc` that is not used.
        .args(["-Copt-level=2", "-Clto=fat", "-Cpanic=abort", "-Cstrip=debuginfo"])
        .args(["-Ctarget-feature=-crt-static", "-Clink-arg=-nostartfiles"])
        .arg("-Cforce-frame-pointers=yes");
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        compiler.arg(format!("-Clinker={linker}"));
    }
    compiler
}

fn run(compiler: &mut Command) {
    let output = compiler.output().expect("cannot run the compiler");
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "cannot compile src/preload:\n{messages}");
    for line in messages.lines() {
        println!("cargo::warning={line}");
    }
}

fn clippy_driver() -> Option<String> {
    env::var("RUSTC_WORKSPACE_WRAPPER").ok().filter(|wrapper| wrapper.ends_with("clippy-driver"))
}
