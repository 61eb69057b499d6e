//! The package's build script. It compiles the library in this folder, for the binary to embed.

use std::env;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo did not set {name}"))
}

fn main() {
    println!("cargo::rerun-if-changed=src/preload");
    let folder = PathBuf::from(variable("OUT_DIR"));
    let library = folder.join("libjitinject.so");
    // It stays empty where there is no perf, no command, or nothing is linked.
    fs::write(&library, "").expect("cannot write to OUT_DIR");
    if variable("CARGO_CFG_TARGET_OS") != "linux" || env::var_os("CARGO_FEATURE_CLI").is_none() {
        return;
    }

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
        .args(["src/preload/lib.rs", "--crate-name=jitinject", "--crate-type=cdylib"])
        .args(["--edition=2024", "--target", &variable("TARGET"), "--out-dir"])
        .arg(&folder)
        // Whole-program optimisation leaves out all of `core` and `alloc` that is not used.
        .args(["-Copt-level=2", "-Clto=fat", "-Cpanic=abort", "-Cstrip=debuginfo"])
        .args(["-Ctarget-feature=-crt-static", "-Clink-arg=-nostartfiles"])
        .arg("-Cforce-frame-pointers=yes");
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        compiler.arg(format!("-Clinker={linker}"));
    }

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
