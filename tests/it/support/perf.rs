//! Asking stock perf what it makes of a recording.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::tools::on_path;
use super::{COMPILATION_MODES, Run, Scratch, checkout, output_of, skip, skip_part};

/// What perf prints for an address without a symbol.
pub const UNKNOWN: &str = "[unknown]";

/// Reading this host's kernel symbols would be nine tenths of perf's time on a small recording.
pub(super) const NO_KERNEL_SYMBOLS: &str = "--kallsyms=/dev/null";

/// The folders of `target/perf`, which `.ci/build-perf` and `.ci/get-perf` fill.
const BUILDS: &[&str] = &["libunwind", "libdw", "newest"];
const BUILD_VERSION: (u32, u32) = (6, 12);

#[derive(Clone, Debug)]
pub struct Perf {
    pub path: PathBuf,
    /// Major and minor.
    pub version: (u32, u32),
    /// Whether it unwinds with libdw rather than libunwind.
    pub uses_libdw: bool,
}

/// One sample as `perf script` prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Printed {
    pub tid: u32,
    pub time: u64,
    /// Symbols, the innermost first.
    pub frames: Vec<String>,
}

/// The perf on `PATH`, then [`BUILDS`]. If any is missing, the test runs with the others, and then
/// counts as ignored.
#[track_caller]
pub fn perfs() -> &'static [Perf] {
    static FOUND: OnceLock<Vec<Perf>> = OnceLock::new();
    let found = FOUND.get_or_init(|| installed().collect());
    if found.is_empty() {
        skip_part("perf is not installed");
    } else if found.len() <= BUILDS.len() {
        skip_part("some versions of perf are missing, see .ci/install");
    }
    found
}

/// Whether the tests are to try every combination, however long that takes.
pub fn is_for_release() -> bool {
    env::var_os("JITINJECT_RELEASE").is_some_and(|value| value == "1")
}

/// The perfs that judge a mode. The first perf judges every mode, and each of the others
/// one, the newest taking the default mode. For a release, all judge all.
#[track_caller]
pub fn perfs_for(mode: &[&str]) -> Vec<&'static Perf> {
    let Some((first, others)) = perfs().split_first() else { return Vec::new() };
    let mut judges = vec![first];
    for (perf, its_mode) in
        others.iter().rev().zip(COMPILATION_MODES.into_iter().step_by(2).cycle())
    {
        if is_for_release() || its_mode == mode {
            judges.push(perf);
        }
    }
    judges
}

/// Any one perf, or a skip.
#[track_caller]
pub fn perf() -> &'static Perf {
    let Some(perf) = first_installed() else { skip("perf is not installed") };
    perf
}

/// Any one perf, for a test that checks something without it too.
#[track_caller]
pub fn perf_if_any() -> Option<&'static Perf> {
    if first_installed().is_none() {
        skip_part("perf is not installed");
    }
    first_installed()
}

/// A perf that the kernel lets record a child, or a skip. What the oldest records, all can read.
#[track_caller]
pub fn recorder() -> Perf {
    let Some(perf) = installed().min_by_key(|perf| perf.version) else {
        skip("perf is not installed")
    };
    let scratch = Scratch::new();
    let run = Run::of(perf.record_command(&scratch).arg("true"));
    if !run.status.success() {
        skip(&format!("perf cannot record here: {:.200}", run.stderr.trim()));
    }
    perf
}

/// perf's JVM agent, or a skip.
#[track_caller]
pub fn jvm_agent() -> PathBuf {
    let Ok(path) = checkout("target/perf/libunwind/libperf-jvmti.so").canonicalize() else {
        skip("perf's JVM agent is not built, see .ci/build-perf")
    };
    path
}

fn installed() -> impl Iterator<Item = Perf> {
    let builds = BUILDS.iter().map(|build| checkout("target/perf").join(build).join("perf"));
    on_path("perf").into_iter().chain(builds).filter_map(Perf::probe)
}

fn first_installed() -> Option<&'static Perf> {
    static FIRST: OnceLock<Option<Perf>> = OnceLock::new();
    FIRST.get_or_init(|| installed().next()).as_ref()
}

impl Perf {
    /// perf 7.3 or later, or a skip.
    #[track_caller]
    pub fn newest() -> Self {
        let Some(perf) = installed().find(|perf| perf.version >= (7, 3)) else {
            skip("perf 7.3 is not installed, see .ci/get-perf")
        };
        perf
    }

    fn probe(path: PathBuf) -> Option<Self> {
        let output = Command::new(&path).args(["version", "--build-options"]).output().ok()?;
        let text = String::from_utf8(output.stdout).ok()?;
        let mut numbers = text.strip_prefix("perf version ")?.split(['.', '-', '\n']);
        let mut number = || numbers.next()?.parse().ok();
        // A build from a partial kernel tree prints no version.
        let version = number().zip(number()).unwrap_or(BUILD_VERSION);
        Some(Self { path, version, uses_libdw: !text.contains(" libunwind: [ on") })
    }

    /// This perf, set to run in `scratch` and with its `HOME`.
    pub fn command(&self, scratch: &Scratch) -> Command {
        scratch.program(&self.path)
    }

    /// `perf record` of user code into `perf.data`, leaving the build-id cache alone.
    /// Add `-k mono`, other flags and the workload.
    pub fn record_command(&self, scratch: &Scratch) -> Command {
        let mut command = self.command(scratch);
        command.args(["record", "-e", "cpu-clock:u", "-F", "999", "--no-buildid-cache"]);
        command.args(["--no-bpf-event", "-o", "perf.data"]);
        command
    }

    /// Runs `perf SUBCOMMAND -f -i DATA ARGS` with a fresh `HOME`. It may fail.
    pub fn try_run(&self, subcommand: &str, data: &Path, args: &[&str]) -> Run {
        let home = Scratch::new();
        // The addr2line of perf 6.1 exits at a file that is missing, as the vdso is from a fresh
        // `HOME`. One stray sample there would kill perf, which otherwise just gives it no line.
        let mut command = home.program("sh");
        command.args(["-c", r#"trap '' PIPE; exec "$0" "$@""#]).arg(&self.path).arg(subcommand);
        if matches!(subcommand, "script" | "report") {
            command.arg(NO_KERNEL_SYMBOLS);
        }
        Run::of(command.args(["-f", "-i"]).arg(data).args(args))
    }

    /// The same, which must succeed; gives standard output.
    #[track_caller]
    pub fn run(&self, subcommand: &str, data: &Path, args: &[&str]) -> String {
        self.try_run(subcommand, data, args).success().stdout
    }

    /// Whether `perf report` gets through every record. Its exit status alone does not tell.
    pub fn opens(&self, data: &Path) -> bool {
        let run = self.try_run("report", data, &["--stdio"]);
        run.status.success() && !run.stderr.contains("failed to process")
    }

    /// The symbol of each sample, in perf's order. Samples need only an ip and a tid.
    #[track_caller]
    pub fn names(&self, data: &Path) -> Vec<String> {
        let text = self.run("script", data, &["-G", "--no-demangle", "-F", "ip,sym"]);
        text.lines().map(after_address).collect()
    }

    /// Each sample's `file:line`, with the file's whole path, or `None` if perf knows no line.
    #[track_caller]
    pub fn lines(&self, data: &Path) -> Vec<Option<String>> {
        self.lines_with(data, &[])
    }

    /// The same with further arguments, such as a `--dsos` filter.
    #[track_caller]
    pub fn lines_with(&self, data: &Path, args: &[&str]) -> Vec<Option<String>> {
        let args =
            [&["-G", "--no-inline", "--full-source-path", "-F", "ip,srcline"], args].concat();
        let mut lines = Vec::new();
        for row in self.run("script", data, &args).lines() {
            // An address is right-aligned in 16 columns or more; a place is indented by two.
            if row.len() >= 16 && row.trim().bytes().all(|byte| byte.is_ascii_hexdigit()) {
                lines.push(None);
            } else if let Some((_, number)) = row.rsplit_once(':')
                && number.trim().parse::<u32>().is_ok_and(|number| number > 0)
            {
                *lines.last_mut().unwrap() = Some(row.trim().to_owned());
            }
        }
        lines
    }

    /// Each sample with its stack, whether recorded as a call chain or for DWARF unwinding.
    #[track_caller]
    pub fn stacks(&self, data: &Path) -> Vec<Printed> {
        let args = ["--ns", "--no-demangle", "--no-inline", "-F", "tid,time,ip,sym"];
        let mut samples: Vec<Printed> = Vec::new();
        for row in self.run("script", data, &args).lines().filter(|row| !row.is_empty()) {
            if row.starts_with('\t') {
                samples.last_mut().unwrap().frames.push(after_address(row));
                continue;
            }
            let (head, leaf) = row.split_once(':').unwrap();
            let (tid, time) = head.trim().split_once(' ').unwrap();
            let leaf = (!leaf.trim().is_empty()).then(|| after_address(leaf));
            samples.push(Printed {
                tid: tid.parse().unwrap(),
                time: time.trim().replace('.', "").parse().unwrap(),
                frames: leaf.into_iter().collect(),
            });
        }
        samples
    }

    /// Instructions and source of the function `symbol`.
    #[track_caller]
    pub fn annotate(&self, data: &Path, symbol: &str) -> String {
        self.annotate_in(Path::new("/"), data, symbol)
    }

    /// The same, with relative source paths taken from `folder`.
    #[track_caller]
    pub fn annotate_in(&self, folder: &Path, data: &Path, symbol: &str) -> String {
        let home = Scratch::new();
        let mut command = self.command(&home);
        // The disassembler that is built into 6.12 shows no source.
        command.args(["annotate", "--stdio", "--source", "--objdump", "objdump", "--no-demangle"]);
        output_of(command.args(["-s", symbol, "-f", "-i"]).arg(data).current_dir(folder))
    }

    /// Whether annotating a function that jumps or calls out of its mapping is safe. 6.12.122 drops
    /// a reference to the mapping for each such instruction and can crash, whoever made the ELF.
    pub fn can_annotate_calls(&self) -> bool {
        self.version != (6, 12)
    }
}

fn after_address(row: &str) -> String {
    row.trim_start().split_once(' ').map_or("", |(_, rest)| rest).to_owned()
}
