//! Fresh folders, the programs under test, and how a run is measured.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempDir};

use crate::cleanup::{empty_out, entries, remove_contents};
use crate::workload::Workload;

/// The shortest path at which a real recording was made. The link must fit in its place.
const TESTDATA_FOLDER: &str = "/tmp/tinyjit";
/// What `.ci/build-perf` and `.ci/get-perf` make. They are used as well as the perf on `PATH`.
const OTHER_PERFS: [&str; 2] = ["target/perf/libunwind/perf", "target/perf/newest/perf"];
const BUILT_VERSION: &str = "6.12";
const MOST_RUNS: usize = 7;
/// No more runs are started after this long.
const PATIENCE: Duration = Duration::from_secs(8);
/// The files of a longer run have begun to reach the disk, and are slow to free.
const WRITEBACK: Duration = Duration::from_secs(15);

pub struct Perf {
    /// Such as "perf 6.1".
    pub name: String,
    path: PathBuf,
}

pub struct Bench {
    /// The older ones first.
    pub perfs: Vec<Perf>,
    /// ELF files are removed only at the end, as ext4 is slow to reuse inodes it has just freed.
    root: TempDir,
    /// Leads to the folder of the current run. perf finds a dump only at its recorded path.
    link: NamedTempFile<()>,
    folders: Cell<u32>,
    started: Cell<Instant>,
}

impl Bench {
    pub fn new() -> Self {
        let root = tempfile::Builder::new().prefix("jitinject-benchmark-").tempdir().unwrap();
        let link = tempfile::Builder::new()
            .prefix("jit-")
            .rand_bytes(TESTDATA_FOLDER.len() - "/tmp/jit-".len())
            .make_in("/tmp", |path| symlink(root.path(), path))
            .unwrap();
        let others = OTHER_PERFS.map(|path| Path::new(env!("CARGO_MANIFEST_DIR")).join(path));
        let perfs: Vec<_> =
            ["perf".into()].into_iter().chain(others).filter_map(Perf::find).collect();
        let names: Vec<_> = perfs.iter().map(|perf| perf.name.as_str()).collect();
        let cores = std::thread::available_parallelism().unwrap();
        println!("{cores} cores, in {}, beside {names:?}", root.path().display());
        Self { perfs, root, link, folders: Cell::new(0), started: Cell::new(Instant::now()) }
    }

    fn new_folder(&self) -> PathBuf {
        let folder =
            self.root.path().join(self.folders.replace(self.folders.get() + 1).to_string());
        fs::create_dir(&folder).unwrap();
        folder
    }

    pub fn generate(&self, workload: Workload) -> TempDir {
        let inputs = TempDir::new_in(self.root.path()).unwrap();
        workload.write(inputs.path(), self.link.path());
        inputs
    }

    /// The real recording that was made in `parent/case`, if it lies beside the checkout.
    pub fn unpack(&self, parent: &str, case: &str) -> Option<TempDir> {
        let archive =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../shared/corpus/{case}.tar.zst"));
        let inputs = archive.exists().then(|| TempDir::new_in(self.root.path()).unwrap())?;
        let mut tar = Command::new("tar");
        run(tar.args(["--zstd", "--strip-components=1", "-xf"]).arg(archive).current_dir(&inputs));
        self.redirect(&inputs, &format!("{parent}/{case}"));
        Some(inputs)
    }

    /// The small real recording of the checkout.
    pub fn copy_testdata(&self) -> TempDir {
        let inputs = TempDir::new_in(self.root.path()).unwrap();
        for path in entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata")) {
            if path.extension().is_some_and(|ending| ending == "data" || ending == "dump") {
                fs::copy(&path, inputs.path().join(path.file_name().unwrap())).unwrap();
            }
        }
        self.redirect(&inputs, TESTDATA_FOLDER);
        inputs
    }

    /// Makes the recording's marker point through the link, and no longer into `folder`.
    fn redirect(&self, inputs: &TempDir, folder: &str) {
        let recording = inputs.path().join("perf.data");
        let mut bytes = fs::read(&recording).unwrap();
        let link = format!("{:/<1$}", self.link.path().to_str().unwrap(), folder.len());
        let markers: Vec<_> =
            memchr::memmem::find_iter(&bytes, &format!("{folder}/jit-")).collect();
        assert!(!markers.is_empty(), "the recording was not made in {folder}");
        for at in markers {
            bytes[at..][..folder.len()].copy_from_slice(link.as_bytes());
        }
        fs::write(recording, bytes).unwrap();
    }

    /// Makes a folder that holds only the files of the inputs, and waits until the disk is idle.
    pub fn fresh(&self, inputs: &TempDir) -> PathBuf {
        let previous = self.latest();
        if previous != self.root.path() {
            empty_out(&previous, self.started.get().elapsed() < WRITEBACK);
        }
        let folder = self.new_folder();
        let entries = fs::read_dir(inputs).unwrap().map(Result::unwrap);
        for entry in entries.filter(|entry| entry.path().is_file()) {
            fs::hard_link(entry.path(), folder.join(entry.file_name())).unwrap();
        }
        fs::remove_file(self.link.path()).unwrap();
        symlink(&folder, self.link.path()).unwrap();
        rustix::fs::sync();
        self.started.set(Instant::now());
        folder
    }

    /// The folder of the latest run.
    pub fn latest(&self) -> PathBuf {
        fs::read_link(self.link.path()).unwrap()
    }

    /// The median time of each of `contenders`, in seconds. They take turns, so that a change in
    /// the machine's speed hits them alike, and each run has a fresh folder.
    pub fn race(&self, inputs: &TempDir, contenders: &[Contender]) -> Vec<f64> {
        let mut times = vec![Vec::new(); contenders.len()];
        let mut spent = vec![Duration::ZERO; contenders.len()];
        for _ in 0..MOST_RUNS {
            for (at, contender) in contenders.iter().enumerate() {
                if spent[at] < PATIENCE {
                    let (folder, start) = (self.fresh(inputs), Instant::now());
                    contender(&folder);
                    times[at].push(start.elapsed().as_secs_f64());
                    spent[at] += start.elapsed();
                }
            }
        }
        times.into_iter().map(median).collect()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        for folder in entries(self.root.path()) {
            remove_contents(&folder);
        }
    }
}

pub type Contender<'a> = Box<dyn Fn(&Path) + 'a>;

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    (times[times.len() / 2] + times[(times.len() - 1) / 2]) / 2.0
}

impl Perf {
    fn find(path: PathBuf) -> Option<Self> {
        let version = Command::new(&path).arg("--version").output().ok()?.stdout;
        let version = String::from_utf8(version).ok()?;
        let numbers: Vec<_> = version.strip_prefix("perf version")?.trim().split('.').collect();
        // A build from a partial kernel tree prints no version.
        let version = numbers.get(..2).map_or(BUILT_VERSION.into(), |numbers| numbers.join("."));
        Some(Self { name: format!("perf {version}"), path })
    }

    pub fn inject(&self, folder: &Path) {
        run(command(&self.path, folder).args([
            "inject",
            "--jit",
            "-i",
            "perf.data",
            "-o",
            "out.data",
        ]));
    }

    pub fn script(&self, folder: &Path, recording: &str) {
        run(command(&self.path, folder).args(["script", "-i", recording]));
    }

    /// A value for `PATH` with which a program that runs `perf` gets this one.
    pub fn first_on_path(&self) -> OsString {
        let usual = std::env::var_os("PATH").unwrap_or_default();
        let own = self.path.parent().map(Path::to_path_buf);
        std::env::join_paths(own.into_iter().chain(std::env::split_paths(&usual))).unwrap()
    }

    pub fn report(&self, folder: &Path, recording: &str) {
        run(&mut self.report_command(folder, recording));
    }

    pub fn report_command(&self, folder: &Path, recording: &str) -> Command {
        let mut report = command(&self.path, folder);
        report.args(["report", "--stdio", "--no-children", "-g", "none", "-i", recording]);
        report
    }
}

pub fn jitinject(folder: &Path, flags: &[&str]) -> Command {
    let mut command = command(env!("CARGO_BIN_EXE_jitinject"), folder);
    command.args(["-i", "perf.data", "-o", "out.data"]).args(flags);
    command
}

/// Its home is the run's folder, so that perf starts with an empty build-id cache.
pub fn command(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env("HOME", folder).env("DEBUGINFOD_URLS", "");
    command.stdin(Stdio::null()).stdout(Stdio::null());
    command
}

pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// The peak of a run's anonymous memory in bytes, read every half millisecond. Mapped input is
/// left out, since the kernel can drop it at any time. It is 0 on a host without `/proc`.
pub fn peak_private_memory(command: &mut Command) -> u64 {
    let mut child = command.spawn().unwrap();
    let (status_path, mut peak) = (format!("/proc/{}/status", child.id()), 0);
    loop {
        if let Some(status) = child.try_wait().unwrap() {
            assert!(status.success(), "{command:?}");
            return peak;
        }
        let status = fs::read_to_string(&status_path).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        let kilobytes = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
        peak = peak.max(1024 * kilobytes.unwrap_or(0));
        std::thread::sleep(Duration::from_micros(500));
    }
}
