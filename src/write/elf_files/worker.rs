//! One thread's share of the writing.

use std::ffi::OsStr;
use std::io;
use std::io::{BufWriter, Write};
use std::os::unix::ffi::OsStrExt;

use super::{BuildId, Job, folders};
use crate::api::setting::ELF_DIR;
use crate::api::{Error, Result};
use crate::model::{ElfId, FunctionId};
use crate::os::{Access, Existing, Folder, Mapped, Staged};
use crate::write::elf::{Cfi, Contents, ElfFile, Extent, Member};
use crate::write::plan::PlannedFile;

/// Why a job ends early.
pub enum Stop {
    /// The name of the file with this build id has other contents.
    Collision(BuildId),
    Failure(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failure(error)
    }
}

pub struct Worker<'a> {
    job: &'a Job<'a>,
    /// The folder that was last written to, and its number.
    folder: Option<(usize, Folder)>,
    name: Vec<u8>,
}

impl<'a> Worker<'a> {
    pub fn new(job: &'a Job<'a>) -> Self {
        Self { job, folder: None, name: Vec::new() }
    }

    /// Builds all of `files` before it stores any, and tells `done` of each that is stored.
    pub fn write(
        &mut self,
        files: &[(ElfId, &PlannedFile)],
        mut done: impl FnMut(ElfId, &ElfFile),
    ) -> Result<(), (ElfId, Stop)> {
        let members: Vec<_> = files.iter().map(|(_, file)| self.members(file)).collect();
        let both = files.iter().zip(&members);
        let all_built: Vec<_> =
            both.map(|((_, file), members)| self.build(file, members)).collect();
        for (&(id, file), built) in files.iter().zip(all_built) {
            let built = built.map_err(|error| (id, error.into()))?;
            self.store(file, &built).map_err(|stop| (id, stop))?;
            done(id, &built);
        }
        Ok(())
    }

    fn build<'file>(&self, file: &PlannedFile, members: &'file [Member]) -> Result<ElfFile<'file>> {
        let Job { plan, symbols, folders, .. } = self.job;
        let ids = plan.members(file);
        let lines_of = |index: usize| {
            symbols.prefetch_after(ids, index);
            symbols.lines(ids[index])
        };
        let neighbours = file.kind.extent().map_or(Vec::new(), |extent| self.neighbours(extent));
        let target = symbols.file(ids[0]).target;
        let contents = Contents { target, members, lines_of: &lines_of, neighbours: &neighbours };
        let folder = &folders.of(symbols.jit_code.jit_file_id(ids[0])).path;
        ElfFile::build(&file.kind, &contents)
            .map_err(|error| Error::writing(folder, error, ELF_DIR))
    }

    fn store(&mut self, file: &PlannedFile, built: &ElfFile) -> Result<(), Stop> {
        let Job { plan, symbols, folders, .. } = self.job;
        let ids = plan.members(file);
        let matched = symbols.jit_code.jit_file_id(ids[0]);
        let jit_file = symbols.file(ids[0]);
        let elf_folder = folders.of(matched);
        let build_id = &built.build_id;
        self.name.clear();
        folders::push_name(
            &mut self.name,
            symbols.jit_code.matched_files[matched].pid,
            file,
            build_id,
        );
        let name = OsStr::from_bytes(&self.name);
        let failed = |error| Error::writing(&elf_folder.path, error, ELF_DIR);
        let folder = match self.folder.take() {
            Some((number, folder)) if number == elf_folder.number => folder,
            _ => elf_folder.open().map_err(failed)?,
        };
        let path = || folder.path().join(name);
        if let Some(protected) = self.job.protected {
            protected.check(&path(), ELF_DIR)?;
        }
        let access =
            self.jit_files_of(ids).map(Mapped::access).fold(jit_file.bytes.access(), Access::and);
        // A JIT file that was cut reads as zeros, which must neither be stored nor collide.
        let check_inputs = || {
            self.jit_files_of(ids)
                .filter(|file| !file.is_intact())
                .try_for_each(Mapped::check_unchanged)
        };
        let may_exist = file.kind.code_index().is_none() || self.job.is_taken(file);
        if !put(built, &folder, name, access, may_exist, check_inputs)? {
            return Err(Stop::Collision(*build_id));
        }
        if let Some(cache) = self.job.cache {
            cache.enter(&path(), build_id, access)?;
        }
        self.folder = Some((elf_folder.number, folder));
        Ok(())
    }

    fn jit_files_of(&self, ids: &'a [FunctionId]) -> impl Iterator<Item = &'a Mapped> + use<'a> {
        let symbols = self.job.symbols;
        let runs = ids
            .chunk_by(|a, b| symbols.jit_code.jit_file_id(*a) == symbols.jit_code.jit_file_id(*b));
        runs.map(|run| &symbols.file(run[0]).bytes)
    }

    fn neighbours(&self, extent: &Extent) -> Vec<Cfi<'a>> {
        let symbols = self.job.symbols;
        let mut neighbours = Vec::new();
        for &id in &extent.neighbours {
            let function = &symbols.jit_code.functions[id];
            let entries = symbols.file(id).unwind_entries(function);
            neighbours.extend(entries.iter().map(|entry| Cfi::new(entry, function.start)));
        }
        neighbours
    }

    fn members(&self, file: &PlannedFile) -> Vec<Member<'a>> {
        let Job { plan, symbols, .. } = self.job;
        let ids = plan.members(file);
        let member = |(index, (&id, &offset)): (usize, (&FunctionId, &u32))| {
            symbols.prefetch_after(ids, index);
            self.member(id, offset, file)
        };
        ids.iter().zip(plan.offsets(file)).enumerate().map(member).collect()
    }

    fn member(&self, id: FunctionId, offset: u32, planned: &PlannedFile) -> Member<'a> {
        let symbols = self.job.symbols;
        let function = &symbols.jit_code.functions[id];
        let file = symbols.file(id);
        Member {
            offset: offset.into(),
            address: planned
                .kind
                .extent()
                .map_or(function.start, |extent| extent.range.start + u64::from(offset)),
            size: function.size,
            name: symbols.name(id),
            code: file.code(function),
            is_thumb: function.is_thumb,
            generation: self.job.plan.generation(id, planned),
            has_lines: symbols.has_lines(id),
            unwind_entries: file.unwind_entries(function),
            calls: self.job.calls.of(id),
        }
    }
}

/// Makes `name` hold `built`. Returns false if it holds something else.
pub fn put(
    built: &ElfFile,
    folder: &Folder,
    name: &OsStr,
    access: Access,
    may_exist: bool,
    check_inputs: impl Fn() -> Result<()>,
) -> Result<bool> {
    let failed = |error| Error::writing(&folder.path().join(name), error, ELF_DIR);
    let look = || folder.existing(name, built.size(), access, |out| built.write_to(out));
    let mut existing = if may_exist { look().map_err(failed)? } else { Existing::Nothing };
    if existing == Existing::Nothing {
        let staged = stage(built, folder, access).map_err(failed)?;
        check_inputs()?;
        if staged.publish_if_free(folder, name).map_err(failed)? {
            return Ok(true);
        }
        existing = look().map_err(failed)?;
    }
    if existing == Existing::TooReadable {
        let staged = stage(built, folder, access).map_err(failed)?;
        check_inputs()?;
        staged.publish(folder, name).map_err(failed)?;
    }
    check_inputs()?;
    Ok(matches!(existing, Existing::Same | Existing::TooReadable))
}

fn stage(built: &ElfFile, folder: &Folder, access: Access) -> io::Result<Staged> {
    let mut staged = folder.stage(access)?;
    if let Some(bytes) = built.as_bytes() {
        staged.file.write_all(bytes)?;
    } else {
        let mut out = BufWriter::with_capacity(256 << 10, &mut staged.file);
        built.write_to(&mut out)?;
        out.flush()?;
    }
    Ok(staged)
}
