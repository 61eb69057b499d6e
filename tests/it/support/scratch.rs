//! A temporary folder, and running the binary in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::{Dump, PerfData, Recording};

/// The flags of every way to write the ELFs.
pub const MODES: [&[&str]; 5] =
    [&[], &["--only-sampled"], &["--pack"], &["--pack", "--only-sampled"], &["--by-function"]];
/// Those that keep the input's records and the runtime's names. perf must print the same for all.
pub const COMPILATION_MODES: [&[&str]; 4] = [MODES[0], MODES[1], MODES[2], MODES[3]];
pub const MODES_WITHOUT_PACKS: [&[&str]; 2] = [&[], &["--only-sampled"]];

#[derive(Debug)]
pub struct Scratch {
    folder: PathBuf,
    home: PathBuf,
    root: Arc<TempDir>,
}

impl Default for Scratch {
    fn default() -> Self {
        let root = tempfile::Builder::new().prefix("jitinject-test-").tempdir().unwrap();
        let [folder, home] = ["run", "home"].map(|name| {
            let path = root.path().canonicalize().unwrap().join(name);
            fs::create_dir(&path).unwrap();
            path
        });
        Self { folder, home, root: Arc::new(root) }
    }
}

impl Scratch {
    pub fn new() -> Self {
        Self::default()
    }

    /// A folder with `perf.data` and each dump as `jit-PID.dump`.
    pub fn with(recording: &Recording, dumps: &[&Dump]) -> Self {
        let scratch = Self::new();
        recording.write(scratch.path("perf.data"));
        for dump in dumps {
            scratch.write(dump.file_name(), dump.bytes());
        }
        scratch
    }

    pub fn dir(&self) -> &Path {
        &self.folder
    }

    /// `HOME` for commands run here. It starts empty, and lies outside the folder.
    pub fn home(&self) -> &Path {
        &self.home
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.join(name)
    }

    /// Writes a file, with any folders above it.
    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Every file at any depth, by relative path, sorted.
    pub fn files(&self) -> Vec<String> {
        let (mut files, mut folders) = (Vec::new(), vec![self.folder.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let path = entry.path();
                if entry.file_type().unwrap().is_dir() {
                    folders.push(path);
                } else {
                    files.push(path.strip_prefix(&self.folder).unwrap().display().to_string());
                }
            }
        }
        files.sort();
        files
    }

    /// Every `jitted-*.so` at any depth, sorted.
    pub fn elves(&self) -> Vec<PathBuf> {
        let is_elf = |file: &&String| {
            file.rsplit('/').next().unwrap().starts_with("jitted-") && file.ends_with(".so")
        };
        self.files().iter().filter(is_elf).map(|file| self.path(file)).collect()
    }

    /// Any program, set to run in this folder with its own `HOME`.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.folder).env("HOME", &self.home).env("LC_ALL", "C");
        for setting in ["PERF_BUILDID_DIR", "PERF_CONFIG", "JITDUMPDIR", "DEBUGINFOD_URLS"] {
            command.env_remove(setting);
        }
        command
    }

    /// `unshare` with `flags`; or a skip, if the shell command `probe` fails in such namespaces.
    pub fn unshare(&self, flags: &[&str], probe: &str) -> Command {
        let unshare = super::tool("unshare");
        let command = || {
            let mut command = self.program(&unshare);
            command.args(flags);
            command
        };
        if !Run::of(command().args(["sh", "-c", probe])).status.success() {
            super::skip("namespaces cannot be made here");
        }
        command()
    }

    pub fn command(&self) -> Command {
        self.program(env!("CARGO_BIN_EXE_jitinject"))
    }

    pub fn run(&self, args: &[&str]) -> Run {
        Run::of(self.command().args(args))
    }

    /// Injects `perf.data` into `perf.data.jitted`, which must succeed.
    #[track_caller]
    pub fn inject(&self, args: &[&str]) -> Injected {
        self.inject_as("perf.data", "perf.data.jitted", args)
    }

    #[track_caller]
    pub fn inject_as(&self, input: &str, output: &str, args: &[&str]) -> Injected {
        let json = self.root.path().join("report.json");
        let mut command = self.command();
        command.args(["-i", input, "-o", output]).args(args).arg("--json").arg(&json);
        let stderr = Run::of(&mut command).success().stderr;
        let json = serde_json::from_slice(&fs::read(json).unwrap()).unwrap();
        Injected { output: self.path(output), json, stderr, _files: self.root.clone() }
    }
}

/// A finished command.
#[derive(Debug)]
pub struct Run {
    pub status: ExitStatus,
    pub stdout: String,
    pub stdout_bytes: Vec<u8>,
    pub stderr: String,
    command: String,
}

impl Run {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = match command.output() {
            Ok(output) => output,
            Err(error) => panic!("cannot run {command:?}: {error}"),
        };
        Self {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stdout_bytes: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            command: format!("{command:?}"),
        }
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let Self { command, status, stdout, stderr, .. } = &self;
        assert_eq!(status.code(), Some(code), "{command}: {status}\n{stdout:.2000}\n{stderr}");
        self
    }

    /// Standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// The result of a successful injection.
#[derive(Debug)]
pub struct Injected {
    pub output: PathBuf,
    /// What `--json` wrote.
    pub json: Value,
    pub stderr: String,
    /// Keeps the folder, should this outlive its [`Scratch`].
    _files: Arc<TempDir>,
}

impl Injected {
    /// The code of each warning.
    pub fn warnings(&self) -> Vec<&str> {
        self.all_warnings().iter().map(|warning| warning["code"].as_str().unwrap()).collect()
    }

    /// The message of the first warning with `code`, which must exist.
    #[track_caller]
    pub fn warning(&self, code: &str) -> &str {
        match self.all_warnings().iter().find(|warning| warning["code"] == code) {
            Some(warning) => warning["message"].as_str().unwrap(),
            None => panic!("no warning {code} among {}", self.json["warnings"]),
        }
    }

    fn all_warnings(&self) -> &[Value] {
        self.json["warnings"].as_array().unwrap()
    }

    pub fn data(&self) -> PerfData {
        PerfData::read(&self.output)
    }
}
