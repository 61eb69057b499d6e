//! Made-up recordings that stock perf accepts. Records are written in the order of the calls.

use std::fs;
use std::path::Path;

use super::{Bytes, CODE, CODE_SIZE, Form, Layout, Sample, at};

/// Record types.
pub mod kind {
    pub const MMAP: u32 = 1;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const HEADER_ATTR: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const FINISHED_ROUND: u32 = 68;
    pub const AUXTRACE: u32 = 71;
    pub const EVENT_UPDATE: u32 = 78;
    pub const TIME_CONV: u32 = 79;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

const USER: u16 = 2;
/// Exec on COMM, "synthesized" on FORK, and "not executable" on mappings.
const MISC_BIT_13: u16 = 0x2000;
pub(super) const HAS_BUILD_ID: u16 = 0x4000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub start: u64,
    pub size: u64,
    pub offset: u64,
    pub inode: u64,
    pub build_id: Option<Vec<u8>>,
    pub prot: u32,
    pub flags: u32,
    pub path: Vec<u8>,
}

impl Mapping {
    /// Private, readable and executable.
    pub fn new(pid: u32, time: u64, start: u64, size: u64, path: impl AsRef<[u8]>) -> Self {
        let path = path.as_ref().to_vec();
        Self { pid, tid: pid, time, start, size, prot: 5, flags: 2, path, ..Self::default() }
    }

    pub fn is_executable(&self) -> bool {
        self.prot & 4 != 0
    }

    pub fn path_text(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }
}

#[derive(Clone, Debug)]
pub struct Recording {
    layout: Layout,
    /// Each record's kind and bytes.
    parts: Vec<Vec<(u32, Vec<u8>)>>,
    samples: u64,
}

impl Default for Recording {
    fn default() -> Self {
        Self::with(Layout::default())
    }
}

impl Recording {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(layout: Layout) -> Self {
        Self { layout, parts: vec![Vec::new()], samples: 0 }
    }

    /// A process that execs at `at(0)`, then maps its dump and the memory at [`CODE`] before `at(1)`.
    /// The marker's folder does not exist, so put `jit-PID.dump` beside the recording.
    pub fn jit_process(&mut self, pid: u32) -> &mut Self {
        self.exec(pid, at(0), "jit")
            .marker(pid, at(0) + 1000, format!("/nonexistent/jit-{pid}.dump"))
            .anon(pid, at(0) + 2000, CODE, CODE_SIZE)
    }

    pub fn exec(&mut self, pid: u32, time: u64, name: &str) -> &mut Self {
        let body = self.body().u32(pid).u32(pid).text(name).done();
        self.side_band(kind::COMM, MISC_BIT_13, (pid, pid), time, &body)
    }

    /// Names a thread without an exec. perf makes these up, at time 0, when it attaches.
    pub fn comm(&mut self, pid: u32, tid: u32, time: u64, name: &str) -> &mut Self {
        let body = self.body().u32(pid).u32(tid).text(name).done();
        self.side_band(kind::COMM, 0, (pid, tid), time, &body)
    }

    pub fn fork(&mut self, parent: u32, time: u64, child: u32) -> &mut Self {
        self.task(kind::FORK, 0, (child, child), parent, time)
    }

    /// The FORK that perf makes up for a process that was already running.
    pub fn synthesized_fork(&mut self, parent: u32, child: u32) -> &mut Self {
        self.task(kind::FORK, MISC_BIT_13, (child, child), parent, 0)
    }

    pub fn thread(&mut self, pid: u32, time: u64, tid: u32) -> &mut Self {
        self.task(kind::FORK, 0, (pid, tid), pid, time)
    }

    pub fn exit(&mut self, pid: u32, time: u64) -> &mut Self {
        self.thread_exit(pid, time, pid)
    }

    pub fn thread_exit(&mut self, pid: u32, time: u64, tid: u32) -> &mut Self {
        self.task(kind::EXIT, 0, (pid, tid), 1, time)
    }

    fn task(&mut self, kind: u32, misc: u16, ids: (u32, u32), parent: u32, time: u64) -> &mut Self {
        let body = self.body().u32(ids.0).u32(parent).u32(ids.1).u32(parent).u64(time).done();
        let origin = if kind == kind::FORK { (parent, parent) } else { ids };
        self.side_band(kind, misc, origin, time, &body)
    }

    pub fn anon(&mut self, pid: u32, time: u64, start: u64, size: u64) -> &mut Self {
        let mapping = Mapping::new(pid, time, start, size, "//anon");
        self.mmap2(&Mapping { prot: 7, offset: start, ..mapping })
    }

    /// The shared anonymous memory that has `inode`, from its start.
    pub fn shared(&mut self, pid: u32, time: u64, start: u64, size: u64, inode: u64) -> &mut Self {
        let mapping = Mapping::new(pid, time, start, size, "/dev/zero (deleted)");
        self.mmap2(&Mapping { prot: 7, flags: 1, inode, ..mapping })
    }

    /// The marker of the dump that `creator` began, which its forks have at the same place.
    pub fn marker_of(&mut self, pid: u32, time: u64, creator: u32) -> &mut Self {
        let start = 0x10_0000_0000 + 0x1000 * u64::from(creator);
        let path = format!("/nonexistent/jit-{creator}.dump");
        self.mmap2(&Mapping {
            inode: creator.into(),
            ..Mapping::new(pid, time, start, 0x1000, path)
        })
    }

    pub fn file(&mut self, pid: u32, time: u64, start: u64, size: u64, path: &str) -> &mut Self {
        self.mmap2(&Mapping::new(pid, time, start, size, path))
    }

    /// The mapping through which a runtime announces its dump.
    pub fn marker(&mut self, pid: u32, time: u64, path: impl AsRef<Path>) -> &mut Self {
        let path = path.as_ref().as_os_str().as_encoded_bytes();
        self.mmap2(&Mapping::new(pid, time, 0xb000_0000, 0x1000, path))
    }

    pub fn mmap2(&mut self, mapping: &Mapping) -> &mut Self {
        let (mut body, mut misc) = self.mapping_start(mapping);
        if let Some(id) = &mapping.build_id {
            misc |= HAS_BUILD_ID;
            body.raw([id.len() as u8, 0, 0, 0]).raw(id).raw(vec![0; 20 - id.len()]);
        } else {
            body.u64s(&[0, mapping.inode, 0]);
        }
        let body = body.u32(mapping.prot).u32(mapping.flags).text(&mapping.path).done();
        self.side_band(kind::MMAP2, misc, (mapping.pid, mapping.tid), mapping.time, &body)
    }

    /// The record of kernels before 3.12.
    pub fn old_mmap(&mut self, mapping: &Mapping) -> &mut Self {
        let (mut body, misc) = self.mapping_start(mapping);
        let body = body.text(&mapping.path).done();
        self.side_band(kind::MMAP, misc, (mapping.pid, mapping.tid), mapping.time, &body)
    }

    fn mapping_start(&self, mapping: &Mapping) -> (Bytes, u16) {
        let mut body = self.body();
        body.u32(mapping.pid).u32(mapping.tid).u64s(&[mapping.start, mapping.size, mapping.offset]);
        (body, if mapping.is_executable() { USER } else { USER | MISC_BIT_13 })
    }

    pub fn sample(&mut self, pid: u32, time: u64, ip: u64) -> &mut Self {
        self.full_sample(&Sample::new(pid, time, ip))
    }

    /// A sample at `frames[0]`, called from the rest.
    pub fn chain(&mut self, pid: u32, time: u64, frames: &[u64]) -> &mut Self {
        let callers = frames[1..].to_vec();
        self.full_sample(&Sample { callers, ..Sample::new(pid, time, frames[0]) })
    }

    pub fn full_sample(&mut self, sample: &Sample) -> &mut Self {
        self.samples += 1;
        let event = &self.layout.events[sample.event];
        let body = event.sample(self.layout.endian, sample, self.samples);
        self.raw(kind::SAMPLE, USER, &body)
    }

    pub fn round(&mut self) -> &mut Self {
        self.raw(kind::FINISHED_ROUND, 0, &[])
    }

    /// Says that a CPU counter value is `zero + (value * multiplier >> shift)` nanoseconds.
    pub fn time_conv(&mut self, shift: u64, multiplier: u64, zero: u64) -> &mut Self {
        let has_zero = [1];
        let body = self.body().u64s(&[shift, multiplier, zero, 0, 0]).raw(has_zero).pad(8).done();
        self.raw(kind::TIME_CONV, 0, &body)
    }

    /// An empty body in this recording's byte order.
    pub fn body(&self) -> Bytes {
        self.layout.bytes()
    }

    /// Pads `body` and adds the first event's trailer for `origin`, a pid and a tid.
    pub fn side_band(
        &mut self,
        kind: u32,
        misc: u16,
        origin: (u32, u32),
        time: u64,
        body: &[u8],
    ) -> &mut Self {
        let origin = Sample { tid: origin.1, ..Sample::new(origin.0, time, 0) };
        let trailer = self.layout.events[0].trailer(self.layout.endian, &origin);
        let body = self.body().raw(body).pad(8).raw(trailer).done();
        self.raw(kind, misc, &body)
    }

    /// A record of exactly `body` after its header.
    pub fn raw(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        let record = self.layout.record(kind, misc, body);
        self.parts.last_mut().unwrap().push((kind, record));
        self
    }

    /// Bytes after the last record that its size leaves out: aux trace, tracing data or damage.
    pub fn payload(&mut self, bytes: &[u8]) -> &mut Self {
        let last = self.parts.last_mut().unwrap().last_mut();
        last.expect("a payload follows a record").1.extend(bytes);
        self
    }

    /// In the directory form, starts the next `data.N`; earlier records lie in `data`.
    /// Does nothing in the other forms.
    pub fn next_part(&mut self) -> &mut Self {
        if self.layout.form == Form::Directory {
            self.parts.push(Vec::new());
        }
        self
    }

    /// The whole recording; of a directory, the file `data`.
    pub fn bytes(&self) -> Vec<u8> {
        let data = self.layout.data(&self.parts[0]);
        match self.layout.form {
            Form::Pipe => self.layout.pipe(&data),
            Form::File | Form::Directory => self.layout.file(&data),
        }
    }

    pub fn write(&self, path: impl AsRef<Path>) {
        let path = path.as_ref();
        if self.layout.form != Form::Directory {
            return fs::write(path, self.bytes()).unwrap();
        }
        fs::create_dir_all(path).unwrap();
        fs::write(path.join("data"), self.bytes()).unwrap();
        for (number, part) in self.parts[1..].iter().enumerate() {
            fs::write(path.join(format!("data.{number}")), self.layout.data(part)).unwrap();
        }
        // perf refuses a directory without any part.
        if self.parts.len() == 1 {
            fs::write(path.join("data.0"), []).unwrap();
        }
    }
}
